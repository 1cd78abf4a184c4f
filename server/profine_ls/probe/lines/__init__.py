"""Finds which of the project's lines run, and for how long."""
