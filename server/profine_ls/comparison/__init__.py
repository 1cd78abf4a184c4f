"""Is it faster, and is it the same training? No I/O."""
