"""Imports torch once, and forks runs from that process. It works only on Linux."""
