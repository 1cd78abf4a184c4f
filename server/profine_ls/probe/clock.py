"""Holds the clock from before the script's first line, since code under test may replace it."""

from time import perf_counter as now

__all__ = ["now"]
