"""Decides whether an edit is faster and trains the same, without any I/O."""
