"""The one error that comes out of a Kafka client."""

from livectr_service.sources.base import UnavailableError


class OutageError(UnavailableError):
    """Kafka cannot be used. `need` completes "waiting for", and unlike `detail` it is the same on every retry."""

    def __init__(self, need: str, detail: str = "") -> None:
        self.need = need
        self.waiting_for = f"{need} ({detail})" if detail else need
        super().__init__(f"Waiting for {self.waiting_for}")
