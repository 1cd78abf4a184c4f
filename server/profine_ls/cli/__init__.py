"""The command line, which turns flags into calls of the stages and prints their records."""
