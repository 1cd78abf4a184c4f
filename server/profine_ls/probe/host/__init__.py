"""Holds the supervisor, which sets up a job's runs, starts them and ends them."""
