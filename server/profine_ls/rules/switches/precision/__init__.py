"""These switches run the forward pass in 16 bits."""
