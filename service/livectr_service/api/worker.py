"""One API process."""

import gc
import logging
import socket

import uvicorn

from livectr.errors import LivectrError
from livectr.model import warm_up
from livectr_service.api.app import create_app
from livectr_service.config import Config

log = logging.getLogger(__name__)


def serve(config: Config, listener: socket.socket, url: str | None) -> None:
    """Answer on a bound socket. One of the workers is given the `url`, to announce."""
    warm_up(serving=True)
    app = create_app(config)
    gc.freeze()  # Numba's many objects would make every full collection a pause of tens of milliseconds.
    settings = uvicorn.Config(
        app, log_config=None, access_log=False, proxy_headers=False, server_header=False, ws="none",
        timeout_keep_alive=75, timeout_graceful_shutdown=15,
    )  # fmt: skip
    try:
        listener.listen(settings.backlog)
    except OSError as error:  # Two services that start together can both bind a port.
        raise LivectrError(f"Cannot listen on {config.host}:{config.port}: {error}. Choose another --port.") from None
    if url:
        log.info("Serving on %s", url)
    uvicorn.Server(settings).run([listener])
