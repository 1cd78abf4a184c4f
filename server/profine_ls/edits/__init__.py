"""Turns findings, or an LLM's answer, into edited versions of the project."""
