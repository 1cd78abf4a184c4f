"""Runs jobs on the user's own machines: behind SSH, or in a Slurm allocation."""
