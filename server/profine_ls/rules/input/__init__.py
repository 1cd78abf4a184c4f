"""Getting data to the model."""
