"""These rules rewrite datasets, and how a loader reads them."""
