"""Measures throughput over batch sizes and runtimes, or over one argument of a script."""
