"""The directory that holds the lake and the runs: its state, history, retention and erasure."""
