"""Routes from bytes to bytes.

FastAPI's middleware, parsing, dependencies and response models cost several times what a prediction does, so
each route is its own small ASGI application.
"""

import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from livectr_service.api.access import Access, Need
from livectr_service.api.bodies import RefusedError
from livectr_service.api.traffic import request_timer

MAX_BODY = 32 << 20
_JSON = "application/json"


class Reply(NamedTuple):
    """A reply that is not JSON."""

    body: bytes
    media_type: str


class Endpoint:
    """Checks access and size, calls the handler with the body, and times it all."""

    def __init__(self, path: str, handler: Callable[[bytes], Awaitable[Any]], access: Access, need: Need, status: int):
        self._path, self._handler, self._access, self._need, self._status = path, handler, access, need, status
        request_timer(path, status)  # So that the first request shows as a rise.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, extra = time.perf_counter(), 500, []
        try:
            try:
                headers = dict(scope["headers"])
                self._access.check(self._need, headers)
                reply, status = await self._handler(await _body(headers, receive)), self._status
            except RefusedError as refusal:
                reply, status = refusal.problem, refusal.status
                extra = [(name.encode(), value.encode()) for name, value in refusal.headers.items()]
            body, media_type = reply if isinstance(reply, Reply) else (msgspec.json.encode(reply), _JSON)
            extra += (b"content-type", media_type.encode()), (b"content-length", b"%d" % len(body))
            await send({"type": "http.response.start", "status": status, "headers": extra})
            await send({"type": "http.response.body", "body": body})
        finally:
            request_timer(self._path, status).observe(time.perf_counter() - started)


class App(FastAPI):
    """Hands a request straight to its endpoint. FastAPI's middleware and router see only the other requests."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._endpoints: dict[tuple[str | None, str | None], ASGIApp] = {}

    def add_endpoint(self, method: str, path: str, endpoint: Endpoint) -> None:
        self._endpoints[method, path] = endpoint
        self.router.routes.append(Route(path, endpoint, methods=[method]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._endpoints.get((scope.get("method"), scope.get("path"))) or super().__call__)(scope, receive, send)


async def _body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise RefusedError(415, "The body must not be compressed.")
    parts, size, more = list[bytes](), 0, True
    while max(size, int(headers.get(b"content-length", 0))) <= MAX_BODY:
        if not more:
            return b"".join(parts)
        message = await receive()
        if message["type"] != "http.request":
            raise RefusedError(400, "The body was cut short.")
        parts.append(message["body"])
        size, more = size + len(parts[-1]), message.get("more_body", False)
    raise RefusedError(413, f"The body is larger than {MAX_BODY:,} bytes.")
