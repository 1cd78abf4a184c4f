"""These capture the step as a CUDA graph."""
