"""Jobs, events and results: all that the server and the probe say to each other."""
