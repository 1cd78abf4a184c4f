"""One recorder for each kind of plan."""
