"""These read a trace, and estimate the work of its operators."""
