"""The lake holds every extracted row as Parquet. `extract` updates it and `reader` reads it."""
