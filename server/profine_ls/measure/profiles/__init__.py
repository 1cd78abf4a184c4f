"""These plan a profile, run it and put its record together."""
