"""These lints recognize what torch has a function for."""
