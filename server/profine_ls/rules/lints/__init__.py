"""A lint reads a few lines of one file, and needs no profile."""
