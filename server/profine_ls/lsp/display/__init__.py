"""Findings and costs as diagnostics, hints and heat."""
