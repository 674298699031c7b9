"""Train and test splits, and the metrics of lists and predicted ratings."""
