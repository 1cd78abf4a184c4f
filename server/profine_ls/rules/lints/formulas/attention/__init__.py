"""Recognizing attention that is written out by hand."""
