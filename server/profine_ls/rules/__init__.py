"""Holds the rules, each of which finds a slow pattern and describes its fix."""
