"""Looks for the best stack of edits."""
