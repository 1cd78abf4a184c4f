"""Runs jobs in a Modal Sandbox. Only the files that talk to Modal import its SDK."""
