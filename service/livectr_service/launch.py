"""Puts together the processes of `run`, `serve` and `demo`."""

import logging
import os
import socket
import tempfile
from pathlib import Path
from pkgutil import resolve_name

from livectr.errors import LivectrError
from livectr_service.config import Config
from livectr_service.logs import set_up_logs
from livectr_service.supervisor import Job, supervise

log = logging.getLogger(__name__)


def launch(config: Config, *, learn: bool, demo: bool = False) -> int:
    """Run API workers and, if asked, the learner and simulated traffic, until a signal. Return an exit status."""
    with _bind(config.host, config.port) as listener, tempfile.TemporaryDirectory(prefix="livectr-") as scratch:
        if learn or not config.kafka.servers:  # A worker may be sent events before a learner has made the folder.
            config.folder.mkdir(parents=True, exist_ok=True)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
        url = config.model_copy(update={"port": listener.getsockname()[1]}).url
        jobs = [
            Job("api", "livectr_service.api.worker:serve", config, listener, None if i else url)
            for i in range(config.workers)
        ]
        if learn:
            jobs.append(Job("learner", "livectr_service.learner.loop:learn", config))
        if demo:
            jobs.append(Job("demo", "livectr_service.simulator.demo:show", url))
        return supervise(jobs, config.log_format, listener)


def launch_demo(port: int | None) -> int:
    """The demo reads no config, so that its simulated events can never reach a real topic or store."""
    with tempfile.TemporaryDirectory(prefix="livectr-demo-") as store:
        config = Config.model_construct(store=Path(store), slice_field="device")
        set_up_logs(config.log_format, "livectr")
        log.info("Starting. The first start compiles the kernels, which takes about half a minute")
        resolve_name("livectr.model:warm_up")(serving=False)  # Once, here, and not in each process at the same time.
        if port is None:
            try:
                _bind(config.host, port := config.port).close()
            except LivectrError:
                port = 0
        return launch(config.model_copy(update={"port": port}), learn=True, demo=True)


def _bind(host: str, port: int) -> socket.socket:
    """Take the port at once. It refuses connections until a worker is ready and listens."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise LivectrError(f"Cannot listen on {host}:{port}: {error}. Choose another with --host or --port.") from None
    return listener
