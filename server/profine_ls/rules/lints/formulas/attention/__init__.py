"""Recognizes attention that is written out by hand."""
