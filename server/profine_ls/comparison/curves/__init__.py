"""Compares the loss curves of short, timed and long runs."""
