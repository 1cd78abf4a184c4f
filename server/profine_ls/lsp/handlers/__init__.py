"""The handlers of the language server's commands."""
