"""Runs jobs on this machine or on a rented one."""
