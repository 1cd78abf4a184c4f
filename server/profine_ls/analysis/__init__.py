"""What the code means: names, calls, and what runs in the training step."""
