"""These rules rewrite loops over a model's parameters."""
