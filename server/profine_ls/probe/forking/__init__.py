"""Imports torch and other libraries once, and forks runs from that process, on Linux."""
