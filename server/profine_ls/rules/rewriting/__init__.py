"""Applies a fix with libcst, keeping the file's comments and conventions."""
