"""Memory, and training on several devices."""
