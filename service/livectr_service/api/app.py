"""The FastAPI application: its routes, and their OpenAPI document."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
from fastapi import FastAPI

from livectr.store.folder import Store
from livectr_service.api import bodies
from livectr_service.api.access import Access, Need
from livectr_service.api.handlers import Handlers
from livectr_service.api.metrics import Metrics
from livectr_service.api.routing import App, Endpoint, Reply
from livectr_service.api.served import Served
from livectr_service.api.status import StatusPage, page_routes
from livectr_service.config import Config
from livectr_service.sources import open_sink

_Object = dict[str, Any]
_CONTEXT = {"site": "site-0", "device": "device-1"}
_PREDICT = {"features": _CONTEXT | {"ad": "ad-7"}}
_RANK = {"context": _CONTEXT, "candidates": [{"id": ad, "features": {"ad": ad}} for ad in ("ad-7", "ad-8")], "top_k": 2}
_EVENTS = [{"label": 1} | _PREDICT, {"label": 0, "features": _CONTEXT | {"ad": "ad-8"}}]


class Operation(NamedTuple):
    """A route. One that takes a body is a POST."""

    path: str
    handler: Callable[[bytes], Awaitable[Any]]
    need: Need
    body: Any = None
    example: Any = None
    status: int = 200


def create_app(config: Config) -> FastAPI:
    served = Served(Store(config.store), config.model)
    sink = open_sink(config.kafka, config.log, config.folder)
    handlers, access = Handlers(served, sink, config), Access(config)
    operations = [
        Operation("/v1/predict", handlers.predict, "read", bodies.Predict[_Object], _PREDICT),
        Operation("/v1/rank", handlers.rank, "read", bodies.Rank[_Object], _RANK),
        Operation("/v1/events", handlers.events, "write", _Object | list[_Object], _EVENTS, 202),
        Operation("/v1/explain", handlers.explain, "read", bodies.Predict[_Object], _PREDICT),
        Operation("/v1/model", handlers.model, "read"),
        Operation("/v1/status", StatusPage(served, config).status, "read"),
        Operation("/metrics", Metrics(served).scrape, "read"),
        Operation("/healthz", handlers.health, "nothing"),
        Operation("/readyz", handlers.ready, "nothing"),
    ]

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with contextlib.closing(sink):
            following = asyncio.create_task(served.follow())
            yield
            following.cancel()

    app = App(title="livectr", lifespan=lifespan, redoc_url=None)
    app.router.routes[:0] = page_routes()
    for path, handler, need, body, _, status in operations:
        app.add_endpoint("POST" if body else "GET", path, Endpoint(path, handler, access, need, status))
    app.openapi = lambda: _document(operations)  # type: ignore[method-assign]
    return app


def _document(operations: list[Operation]) -> _Object:
    components: _Object = {}

    def content(kind: Any, **more: Any) -> _Object:
        if kind is Reply:
            return {"text/plain": {}}
        (schema,), used = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        components.update(used)
        return {"application/json": {"schema": schema, **more}}

    paths = {}
    for path, handler, need, body, example, status in operations:
        operation: _Object = {
            "operationId": handler.__name__,
            "description": inspect.getdoc(handler),
            "security": [] if need == "nothing" else [{}, {"token": []}],
            "responses": {
                str(status): {"description": "Done", "content": content(inspect.signature(handler).return_annotation)},
                "4XX": {"description": "Refused, with the cause", "content": content(bodies.Problem)},
                "503": {"description": "Not now: try again", "content": content(bodies.Problem)},
            },
        }
        if body:
            operation["requestBody"] = {"required": True, "content": content(body, example=example)}
        paths[path] = {"post" if body else "get": operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "livectr", "version": version("livectr"), "summary": "Click probabilities, learned live"},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
