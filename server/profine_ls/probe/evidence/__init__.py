"""What the check compares."""
