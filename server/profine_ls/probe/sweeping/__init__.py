"""Measures one runtime over batch sizes, or one run of a script, until the time is stable."""
