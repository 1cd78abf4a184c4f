"""torch.compile in its modes, and CUDA graphs."""
