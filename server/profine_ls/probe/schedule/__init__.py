"""Reads the rest of a run from its loops: how long it is, and what comes now and then."""
