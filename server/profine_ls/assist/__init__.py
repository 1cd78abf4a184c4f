"""An LLM's part in each stage. It acts only if `Context.llm` holds the user's choice."""
