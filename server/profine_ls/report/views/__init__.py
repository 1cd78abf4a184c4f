"""A profile's counts as tables: lines, actions, functions and operators."""
