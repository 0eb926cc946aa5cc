"""Kafka as the event log. Only `client`, with its `connections`, knows which library talks to the brokers."""
