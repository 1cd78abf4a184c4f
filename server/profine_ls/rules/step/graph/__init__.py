"""These modules capture the step as a CUDA graph."""
