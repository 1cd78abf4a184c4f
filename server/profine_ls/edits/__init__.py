"""From findings, or an LLM's answer, to edited versions of the project."""
