"""A real S3-compatible object store, SeaweedFS, on loopback."""

import json
import subprocess
import time
from pathlib import Path

import httpx

from tests.kafka_broker import free_ports

KEY, SECRET = "test-key", "test-secret-never-shown"


class Seaweed:
    """Has one bucket, `models`. `variables` lead a client to it."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        names = [f"-{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.url = f"http://127.0.0.1:{self._ports['-s3.port']}"
        self.variables = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": self.url}
        user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def start(self):
        """Start the server, with the data it had, unless it is running."""
        if self.process:
            return
        options = (
            "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 "
            "-master.electionTimeout=1s -volume.max=32 -volume.minFreeSpace=10MiB -filer.localSocket=filer.sock "
            "-s3 -s3.config=s3.json -s3.ip.bind=127.0.0.1 -s3.localSocket=s3.sock -s3.port.iceberg=0"
        )
        command = ["weed", "server", *options.split(), *(f"{name}={port}" for name, port in self._ports.items())]
        with (self.folder / "weed.log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            if self._takes_writes():
                return
            time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"SeaweedFS did not start:\n{(self.folder / 'weed.log').read_text()[-5000:]}")

    def stop(self):
        """Kill the server, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None
            for port in self._ports.values():  # No option moves these.
                for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    socket.unlink()

    def _takes_writes(self):
        # The filer needs no signature, and to it a bucket is a folder.
        probe = f"http://127.0.0.1:{self._ports['-filer.port']}/buckets/models/probe"
        with httpx.Client(trust_env=False, timeout=1) as client:
            try:
                # After the very first write, and after a restart, the server takes none for 15 s.
                written = all(client.put(probe, content=b"probe").is_success for _ in range(2))
                return written and client.get(f"{self.url}/healthz").is_success
            except httpx.TransportError:
                return False
