"""Runs cProfile, torch.profiler and other timers, and silences the script's own profilers."""
