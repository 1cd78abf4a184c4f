"""Imports torch once, and forks the runs that are not timed from that process. Linux only."""
