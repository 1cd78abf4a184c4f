"""An LLM's part in each stage. It acts only if `Context.llm` holds the user's choice.

A front end makes that choice with `settings.llm.llm_settings`, and takes part through two hooks of
its `UserInterface`: `review_request` sees all that is about to be sent, and `review_edit` sees an edit
before it is run. For one hot line, it calls `explaining.explain_line` or
`stages.rewrite.rewrite_line`.
"""
