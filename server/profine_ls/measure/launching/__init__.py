"""Chooses a machine, and starts versions of a script on it."""
