"""These compare loss curves."""
