"""`Dataset`: a selection of the lake in memory, as ids, events, matrices and attributes."""
