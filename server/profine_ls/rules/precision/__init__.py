"""Cheaper number formats."""
