"""Follows a real training from outside, in bounded space."""
