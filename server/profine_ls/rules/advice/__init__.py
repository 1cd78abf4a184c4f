"""Slowdowns for which no rewrite is safe."""
