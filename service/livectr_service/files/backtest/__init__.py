"""Progressive validation: encoded batches, an optional delay, learning, and the report."""
