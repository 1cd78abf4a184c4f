"""Compares the training beyond its gradients: data, state, evaluation, checkpoints, later steps."""
