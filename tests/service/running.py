"""Runs `livectr` commands as real processes, with small tables and short intervals, and leaves none behind."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from livectr.store.folder import Store
from livectr_service.learner.ledger import Ledger
from livectr_service.sources import open_sink
from livectr_service.sources.settings import KafkaSettings, LogSettings

LIVECTR = (str(Path(sys.executable).with_name("livectr")),)
PATIENCE = 180
"""Seconds. A first start compiles the kernels, perhaps on a busy machine."""
SMALL = {
    "port": 0,
    "lr__bits": 14,
    "poly2__bits": 14,
    "fm__bits": 12,
    "snapshots__update_seconds": 0.02,
    "snapshots__checkpoint_seconds": 0.2,
}


def until(check, describe=lambda: ""):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < deadline, f"Gave up waiting. {describe()}"
        time.sleep(0.02)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Livectr:
    """A working folder with a store in it. A setting is named as its variable is: `kafka__topic="clicks"`."""

    def __init__(self, folder, **settings):
        self.folder, self.store = folder, Store(folder / "store")
        self.settings = SMALL | {"store": self.store.folder} | settings
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LIVECTR_")}
        self.environment = inherited | {"TMPDIR": str(self.temporary), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.close()

    def use_kafka(self, broker, partitions=1):
        """Read a new topic from now on, and return its name."""
        self.settings |= {"kafka__servers": broker.servers, "kafka__topic": broker.create_topic(partitions)}
        return self.settings["kafka__topic"]

    def start(self, *arguments, program=LIVECTR, **settings):
        """Start a command, in a process group of its own."""
        self._started.append(Process([*program, *map(str, arguments)], self.folder, self._variables(settings)))
        return self._started[-1]

    def call(self, *arguments, status=0, stdin=b"", **settings):
        """Run a command to its end. Return its standard output or, if it is meant to fail, all its output."""
        command, variables = [*LIVECTR, *map(str, arguments)], self._variables(settings)
        done = subprocess.run(
            command, cwd=self.folder, env=variables, input=stdin, capture_output=True, timeout=PATIENCE
        )
        output, errors = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
        assert done.returncode == status, output + errors
        assert "Traceback" not in errors, errors
        return output + errors if status else output

    def sink(self):
        """Open the source's writing end, which takes bad records too."""
        kafka = {name[7:]: value for name, value in self.settings.items() if name.startswith("kafka__")}
        self.store.folder.mkdir(exist_ok=True)
        return contextlib.closing(open_sink(KafkaSettings(**kafka), LogSettings(), self.store.folder))

    def append(self, records):
        with self.sink() as sink:
            sink.append(records)

    def ledger(self):
        """Return what the newest checkpoint holds beside the weights."""
        with self.store.read(self.store.versions("checkpoint")[-1], "checkpoint") as snapshot:
            return Ledger.of(snapshot.header)

    def _variables(self, settings):
        return self.environment | {
            f"LIVECTR_{name.upper()}": json.dumps(value) if isinstance(value, dict | list) else str(value)
            for name, value in (self.settings | settings).items()
            if value is not None
        }


class Process:
    """A running command. `output` is all that it and its children have printed so far."""

    def __init__(self, command, folder, variables):
        self._popen = subprocess.Popen(
            command, cwd=folder, env=variables, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        self.pid, self.output = self._popen.pid, ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def until(self, check):
        """Return the first true result of `check`. Fail at once if the command has ended without one."""

        def checked():
            running = self._reader.is_alive()
            result = check()
            assert result or running, f"The command has ended:\n{self.output}"
            return result

        return until(checked, lambda: self.output)

    def says(self, pattern):
        return self.until(lambda: re.search(pattern, self.output))

    @cached_property
    def url(self):
        return self.says(r"Serving on (http://[\w.:]+)")[1]

    @cached_property
    def api(self):
        """A client that connects anew for each request, so that requests spread over the workers."""
        limits = httpx.Limits(max_keepalive_connections=0)
        return httpx.Client(base_url=self.url, trust_env=False, timeout=PATIENCE, limits=limits)

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def post(self, path, body):
        return self.api.post(path, json=body).raise_for_status().json()

    def send(self, records):
        self.api.post("/v1/events", content=b"\n".join(records)).raise_for_status()

    def predict(self, features, **more):
        return self.post("/v1/predict", {"features": features, **more})["probability"]

    def reports(self, check=lambda report: True, **figures):
        """Wait until `/v1/model` has these figures and passes `check`, and return it."""
        seen = {}

        def matches():
            seen.update(self.get("/v1/model"))
            return figures.items() <= seen.items() and check(seen)

        try:
            self.until(matches)
        except AssertionError as error:
            error.add_note(f"Wanted {figures}, and last saw {seen}")
            raise
        return seen

    def metrics(self):
        """Return each sample's value, by its name and labels as they are written."""
        lines = self.api.get("/metrics").raise_for_status().text.splitlines()
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line[0] != "#"}

    def children(self):
        return psutil.Process(self.pid).children(recursive=True)

    def learner(self):
        return self.until(lambda: self._those(lambda p: any("learner.lock" in f.path for f in p.open_files())))[0]

    def workers(self):
        return self._those(lambda child: any(socket.status == "LISTEN" for socket in child.net_connections()))

    def every_worker(self, check, count=2):
        """Wait until `check` holds for each worker, while the others are suspended."""
        self.until(lambda: self.url and len(self.workers()) == count)
        workers = self.workers()
        for worker in workers:
            with contextlib.ExitStack() as stack:
                for other in set(workers) - {worker}:
                    other.suspend()
                    stack.callback(other.resume)
                self.until(check)

    def wait(self):
        """Return the exit status, once the command and all its children have ended."""
        until(lambda: not self._reader.is_alive(), lambda: self.output)
        return self._popen.wait()

    def stop(self, number=signal.SIGTERM):
        self._popen.send_signal(number)
        return self.wait()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def signal_group(self, number):
        """Signal the command and its children together, as a terminal does."""
        os.killpg(self.pid, number)

    def close(self):
        if "api" in vars(self):
            self.api.close()
        if self._popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                self.signal_group(signal.SIGKILL)
        self.wait()

    def _those(self, check):
        found = []
        for child in self.children():
            with contextlib.suppress(psutil.Error):
                found += [child] if check(child) else []
        return found

    def _read(self):
        with self._popen.stdout as lines:
            for line in lines:
                self.output += line.decode(errors="replace")
