"""What the training step does and which lines do it. `records/facts.py` is the format."""
