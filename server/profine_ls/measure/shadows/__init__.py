"""Shadow calls: a rewrite is judged beside the original, inside one running baseline."""
