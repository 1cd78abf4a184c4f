"""The agent that stands in for the server on a machine behind SSH or Slurm."""
