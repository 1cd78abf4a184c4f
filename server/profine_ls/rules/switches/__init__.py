"""A switch turns on an option of torch or of a framework, which a profile showed to be off."""
