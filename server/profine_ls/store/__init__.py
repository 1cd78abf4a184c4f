"""The output folder and its stored runs."""
