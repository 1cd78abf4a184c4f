"""One optimization a file: find it, check its preconditions, describe the rewrite."""
