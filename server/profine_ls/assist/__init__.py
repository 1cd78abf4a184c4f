"""Adds an LLM's help to the stages, but only if the user has chosen one in `Context.llm`."""
