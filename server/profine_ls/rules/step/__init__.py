"""A step rewrite changes code that a profile recorded in the training step."""
