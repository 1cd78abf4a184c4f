"""Helpers for attaching to torch."""
