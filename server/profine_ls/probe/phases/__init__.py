"""The phases of a profile, one a file. `order.py` lists them."""
