"""Turns traces and timings into line costs and bottlenecks."""
