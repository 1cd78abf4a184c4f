"""These rewrite loops over a model's parameters."""
