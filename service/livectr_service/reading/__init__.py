"""From a log's records to events: the user's hook, the encoder, and sorting into labelled ones and ones to join."""
