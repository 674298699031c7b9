"""Lists each type of source (directory, URL, bucket, database) as entries that can be fetched."""
