"""Reads and validates the project's settings and the YAML tables."""
