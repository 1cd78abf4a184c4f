"""The recorders, each of which carries out one kind of plan."""
