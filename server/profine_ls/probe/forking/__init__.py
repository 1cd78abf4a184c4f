"""Imports torch once, and forks runs from that process. Linux only."""
