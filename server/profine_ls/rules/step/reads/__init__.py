"""These modules defer the reads that synchronize the host with the GPU."""
