"""Rewrites that suit any hot code of a certain form. Shadow calls decide whether one is right."""
