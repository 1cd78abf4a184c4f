"""Plans a profile, runs it and puts its record together."""
