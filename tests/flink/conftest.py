"""The `flink` fixture: a real Flink cluster on loopback. `make test-flink` installs Flink and sets `FLINK_HOME`."""

import os
import signal
import subprocess
import time
from pathlib import Path

import httpx
import pytest
import yaml

from tests.kafka_broker import free_ports

SUBMIT = Path(__file__).parents[2] / "deploy" / "flink" / "submit.sh"


class Cluster:
    def __init__(self, folder):
        self.folder, self.home, self.processes = folder, Path(os.environ["FLINK_HOME"]), {}
        rest, rpc = free_ports(2)
        self.url = f"http://127.0.0.1:{rest}"
        shipped = yaml.safe_load((self.home / "conf" / "config.yaml").read_text())["env"]["java"]["opts"]["all"]
        hosts = "jobmanager.bind-host jobmanager.rpc.address taskmanager.bind-host taskmanager.host rest.address"
        settings = dict.fromkeys([*hosts.split(), "rest.bind-address"], "127.0.0.1") | {
            "rest.port": rest,
            "jobmanager.rpc.port": rpc,
            "jobmanager.memory.process.size": "1g",
            "taskmanager.memory.process.size": "1728m",
            "taskmanager.numberOfTaskSlots": 4,
            "parallelism.default": 2,
            "heartbeat.interval": "1 s",
            "execution.checkpointing.dir": (folder / "checkpoints").as_uri(),
            "io.tmp.dirs": str(folder),
            "env.java.opts.all": f"{shipped} -XX:TieredStopAtLevel=1",
        }
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))
        for name in ("log4j-console.properties", "log4j-cli.properties"):
            (folder / name).symlink_to(self.home / "conf" / name)
        self.environment = os.environ | {f"FLINK_{name}_DIR": str(folder) for name in ("CONF", "LOG", "PID")}

    def start(self, role):
        with (self.folder / f"{role}.txt").open("a") as log:
            command = [self.home / "bin" / f"{role}.sh", "start-foreground"]
            self.processes[role] = subprocess.Popen(
                command, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )

    def kill(self, role):
        process = self.processes.pop(role)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def submit(self, **variables):
        """Start the job, and return its id."""
        environment = self.environment | {name.upper(): str(value) for name, value in variables.items()}
        client = subprocess.run([SUBMIT], env=environment, capture_output=True, text=True, timeout=300)
        assert client.returncode == 0, client.stdout[-3000:] + client.stderr[-3000:]
        return client.stdout.split("Job ID:")[1].split()[0]

    def get(self, path):
        return httpx.get(f"{self.url}/{path}", timeout=60, trust_env=False).json()

    def until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, f"Gave up waiting. The logs are in {self.folder}"
            time.sleep(0.5)


@pytest.fixture(scope="session")
def flink(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("flink"))
    try:
        cluster.start("jobmanager")
        cluster.start("taskmanager")
        yield cluster
    finally:
        for role in list(cluster.processes):
            cluster.kill(role)
