"""These choose a machine, and start versions of a script on it."""
