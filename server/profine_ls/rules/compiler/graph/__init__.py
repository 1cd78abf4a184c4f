"""Which statements a CUDA graph captures, what they need, and the function that they become."""
