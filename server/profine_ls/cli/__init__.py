"""The command line. Translation only."""
