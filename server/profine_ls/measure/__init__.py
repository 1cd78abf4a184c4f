"""Runs versions of a script: profiles, checks and timed pairs."""
