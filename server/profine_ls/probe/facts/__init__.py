"""Records what the training step does, and which lines do it, in the format of `wire/facts.py`."""
