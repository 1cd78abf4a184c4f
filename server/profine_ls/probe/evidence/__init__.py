"""Records the evidence from which the check decides whether two versions train the same."""
