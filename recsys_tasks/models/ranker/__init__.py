"""The learned ranker, which orders the candidates of the hybrid and of the other kinds of list."""
