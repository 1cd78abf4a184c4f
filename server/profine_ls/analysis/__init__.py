"""Works out what the code means: its names, its calls, and what runs in the training step."""
