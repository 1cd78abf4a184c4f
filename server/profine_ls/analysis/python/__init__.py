"""What any Python code means: scopes, imports and calls."""
