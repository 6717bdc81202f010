"""`rebuild`: the comparison in `sources`, with what the index's history and Cargo can add to it."""
