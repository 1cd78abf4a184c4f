"""cProfile, torch.profiler, Lightning's hooks, and the script's own profilers."""
