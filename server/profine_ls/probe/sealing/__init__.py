"""Keeps what a shortened or altered run writes or sends from outliving it."""
