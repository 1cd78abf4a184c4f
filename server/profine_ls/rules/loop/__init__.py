"""Habits in the training loop that cost time on every step."""
