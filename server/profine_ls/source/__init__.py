"""Handles text, positions, project files and edits, and knows nothing about PyTorch."""
