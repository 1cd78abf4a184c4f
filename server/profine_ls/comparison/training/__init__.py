"""The training beyond its first gradients: data, state, evaluation, saves and later steps."""
