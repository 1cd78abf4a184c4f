"""Estimates how much faster the candidate is, how sure that is, and what it saves."""
