"""Keeps a run from changing the user's files."""
