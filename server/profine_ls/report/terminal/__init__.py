"""Records as terminal output."""
