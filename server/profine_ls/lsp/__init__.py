"""The language server, which translates between the protocol and the stages."""
