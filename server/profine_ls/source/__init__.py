"""Text, positions, project files and edits. Knows nothing about PyTorch."""
