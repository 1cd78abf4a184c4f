"""Reads a trace, and estimates the work of its operators."""
