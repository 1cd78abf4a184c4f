"""Renders records as sentences, pages and terminal output."""
