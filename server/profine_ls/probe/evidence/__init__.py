"""What the check compares, and the conditions under which it runs."""
