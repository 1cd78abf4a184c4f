"""These rewrite datasets, and how a loader reads them."""
