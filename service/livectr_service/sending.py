"""Sends events to Kafka or to the API."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Protocol

import httpx

from livectr.errors import LivectrError
from livectr_service.config import Config
from livectr_service.sources import open_sink
from livectr_service.sources.base import Role


class Send(Protocol):
    def __call__(self, records: Sequence[bytes], role: Role = "events") -> dict[int, str]:
        """Return once the records are durable, with what is wrong with each one that was refused, by index."""


_PATIENCE_SECONDS = 60
_LINES = {"content-type": "application/x-ndjson"}


@contextlib.contextmanager
def sender(config: Config, url: str | None) -> Iterator[Send]:
    """Connect to `url` if there is one, else to Kafka if that is configured, else to the configured API."""
    if config.kafka.servers and not url:
        with contextlib.closing(open_sink(config.kafka, config.log, config.folder)) as sink:
            yield lambda records, role="events": sink.append(records, role) or {}  # type: ignore[func-returns-value]
        return
    headers = {"authorization": f"Bearer {config.write_token.get_secret_value()}"} if config.write_token else {}
    direct = {f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")}  # Never through a proxy.
    with httpx.Client(base_url=url or config.url, headers=headers, timeout=60, mounts=direct) as client:
        yield lambda records, role="events": _post(client, records)


def _post(client: httpx.Client, records: Sequence[bytes]) -> dict[int, str]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    # The API would read such a line as an array of events, or as a part of one.
    refused = {i: "expected a JSON object" for i, record in enumerate(records) if not record.lstrip().startswith(b"{")}
    while left := [i for i in range(len(records)) if i not in refused]:
        try:
            reply = client.post("/v1/events", content=b"\n".join(records[i] for i in left), headers=_LINES)
        except httpx.HTTPError as error:
            raise LivectrError(f"Cannot send to {client.base_url}: {error}. Is `livectr run` running there?") from None
        if reply.status_code == httpx.codes.ACCEPTED:
            break
        if reply.status_code == httpx.codes.UNPROCESSABLE_ENTITY and reply.json().get("events"):
            refused |= {left[event["index"]]: event["detail"] for event in reply.json()["events"]}
        elif reply.status_code == httpx.codes.TOO_MANY_REQUESTS and time.monotonic() < deadline:
            time.sleep(1)  # Nothing was stored, so sending again cannot make a duplicate.
        else:
            raise LivectrError(f"{client.base_url} answered {reply.status_code}: {reply.text[:500]}")
    return refused
