"""Holds the phases of a profile, which `order.py` lists."""
