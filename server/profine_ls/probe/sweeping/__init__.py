"""Measures one runtime over batch sizes, until the time is stable."""
