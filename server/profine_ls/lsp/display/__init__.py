"""Findings and costs as diagnostics, hints, hovers and lenses."""
