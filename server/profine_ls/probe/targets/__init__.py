"""Builds a module, function or steppable object, and runs it without a training script."""
