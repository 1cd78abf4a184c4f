"""The project's settings and the YAML tables."""
