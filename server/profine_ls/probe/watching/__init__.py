"""Follows a real training. Nothing here guards, alters or stops it, or lets an error reach it."""
