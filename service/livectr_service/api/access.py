"""Who may read, and who may write events."""

import hmac
import ipaddress
from functools import lru_cache
from typing import Literal

from pydantic import SecretStr

from livectr_service.api.bodies import RefusedError
from livectr_service.config import Config

Need = Literal["nothing", "read", "write"]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Access:
    """On loopback the danger is the operator's own browser, which any web page can aim at this port."""

    def __init__(self, config: Config) -> None:
        self._local = is_loopback(config.host)
        self._read, self._write = config.read_token, config.write_token
        self._allowed = {host.lower() for host in config.allowed_hosts}

    def check(self, need: Need, headers: dict[bytes, bytes]) -> None:
        host = headers.get(b"host", b"localhost")
        name, direct = _parse(host)
        # A page can point its own name at 127.0.0.1, and would then count as the same origin.
        if need != "nothing" and self._local and not direct and name not in self._allowed:
            raise RefusedError(403, "The Host header does not name this machine. Behind a proxy, set `allowed_hosts`.")
        if need == "read" and self._read:
            _require(headers, self._read, self._write)
        elif need == "write" and self._write:
            _require(headers, self._write)
        elif need == "write":
            if not (self._local and direct) or self._read:
                raise RefusedError(403, "Writing events is off until `write_token` is set.")
            if headers.get(b"origin", b"://" + host).partition(b"://")[2] != host:
                raise RefusedError(403, "A web page from another origin may not write events.")


@lru_cache(64)
def _parse(header: bytes) -> tuple[str, bool]:
    """Return the name in a Host header, and whether it is loopback's own and not a proxy's."""
    host = header.decode("latin-1").lower()
    host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return host, is_loopback(host)


def _require(headers: dict[bytes, bytes], *tokens: SecretStr | None) -> None:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    matches = (hmac.compare_digest(given.strip(), token.get_secret_value().encode()) for token in tokens if token)
    if scheme.lower() != b"bearer" or not any(matches):
        raise RefusedError(
            401, "This needs a valid token, as `Authorization: Bearer TOKEN`.", www_authenticate="Bearer"
        )
