"""Judges a rewrite beside the original, on real calls that a run has captured."""
