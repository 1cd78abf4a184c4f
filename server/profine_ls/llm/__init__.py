"""Talks to a language model, and checks what it says. The SDKs are imported on first use."""
