"""Cheaper parameter updates."""
