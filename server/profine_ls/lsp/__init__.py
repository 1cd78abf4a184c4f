"""The language server. Translation only."""
