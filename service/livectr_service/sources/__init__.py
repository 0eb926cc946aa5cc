"""Where events come from, and where `POST /v1/events` and rejected events go."""
