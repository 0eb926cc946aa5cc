"""kafka-python's connection manager, with the faults mended that no setting reaches."""

import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.inet import KafkaNetSocket
from kafka.net.manager import KafkaConnectionManager
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Tells `on_failure` why each connection failed: kafka-python reports even a wrong password as a timeout."""

    def __init__(self, selector: Any, on_failure: Callable[[Exception], None], /, **config: Any) -> None:
        super().__init__(selector, **config)
        self._on_failure = on_failure
        self._timeout = config["bootstrap_timeout_ms"] / 1000
        # The client's option of this name never reaches its metadata requests.
        self.cluster.config["allow_auto_create_topics"] = False

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        # A TLS handshake has no timeout of its own.
        def give_up() -> None:
            if conn.initializing:
                conn.close(errors.KafkaTimeoutError("no answer while connecting"))

        self._net.call_later(self._timeout, give_up)
        conn.init_future.add_errback(self._on_failure)
        await super()._connect(node, conn, **options)

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        # The original leaves each failed socket to the garbage collector, and a long outage runs out of descriptors.
        failure = f"cannot resolve {node.host}"
        for address in KafkaNetSocket().dns_lookup(node.host, node.port):
            try:
                return await self._open(node.host, address, timeout_at)
            except (OSError, errors.KafkaError) as error:
                failure = str(error).removeprefix("KafkaConnectionError: ")
        raise errors.KafkaConnectionError(failure)

    async def _open(self, host: str, address: Any, timeout_at: float | None) -> Any:
        with ExitStack() as unless_open:
            sock = unless_open.enter_context(socket.socket(*address[:3]))
            sock.setblocking(False)
            for option in self.config["socket_options"]:
                sock.setsockopt(*option)
            await KafkaNetSocket().sock_connect(self._net, sock, address[4], timeout_at)
            if self.ssl_enabled:
                transport = KafkaSSLTransport(self._net, sock, host, ssl_context=self.config["ssl_context"])
                unless_open.enter_context(transport._sock)
            else:
                transport = KafkaTCPTransport(self._net, sock, host)
            await transport.handshake()
            unless_open.pop_all()
        transport._sock_recv = partial(_receive, transport._sock)
        return transport


def _receive(sock: socket.socket) -> tuple[bytes, Exception | None]:
    """Return what has arrived, or else why nothing will.

    The original asks for 4 KiB at a time. It also discards a reply if the broker hangs up straight after it, as a
    broker does on refusing a login.
    """
    parts, cause = [], None
    try:
        while part := sock.recv(1 << 18):
            parts.append(part)
        cause = "socket disconnected"
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        pass
    except OSError as error:
        cause = str(error)
    return b"".join(parts), errors.KafkaConnectionError(cause) if cause and not parts else None
