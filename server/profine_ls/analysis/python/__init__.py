"""Works out what any Python code means: scopes, imports and calls."""
