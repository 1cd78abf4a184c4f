"""Faster kernels for the same mathematics."""
