"""Implements the commands, one in each file, for all front ends."""
