"""Presents notebooks as scripts, so that most code above `source` need not know of cells."""
