"""Two small networks that map user and item features to vectors."""
