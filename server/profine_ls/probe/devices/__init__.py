"""Clocks and memory on a CPU, a CUDA GPU and XLA."""
