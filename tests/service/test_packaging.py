"""The wheel, the Dockerfile and the Compose file. No container is run: their commands are, as plain processes."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
import yaml

from tests.kafka_broker import free_ports
from tests.service.learned import PROBE, clicks
from tests.service.running import LIVECTR, PATIENCE

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")


def instruction(pattern):
    """Return the command of a Dockerfile instruction, with this Python as its `python`."""
    return [sys.executable, *json.loads(re.search(rf'(?m)^{pattern} (\["python".*)', DOCKERFILE)[1])[1:]]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"`{program}` is not installed")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from only what .dockerignore lets through."""
    context = tmp_path_factory.mktemp("context")
    for name in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, ignore=shutil.ignore_patterns("__pycache__"))
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, context)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=context, check=True)
    with zipfile.ZipFile(next(context.glob("dist/*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_both_packages_and_the_command(wheel):
    sources = {
        str(path.relative_to(ROOT / top))
        for top in ("models", "service")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources
    (entry_points,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
    assert b"livectr = livectr_service.cli:main" in wheel.read(entry_points)


def test_a_read_only_install_serves(livectr, wheel):
    site = livectr.folder / "site"
    wheel.extractall(site)
    # Permissions do not stop root. A file where a folder is needed stops anyone.
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    nowhere = str(site / "livectr" / "py.typed" / "home")
    livectr.environment |= {"PYTHONPATH": str(site), "HOME": nowhere, "XDG_CACHE_HOME": nowhere, "NUMBA_CACHE_DIR": ""}
    service = livectr.start("serve")
    assert service.predict(PROBE) == 0.5
    assert not list(livectr.folder.rglob("*.nbi"))


def test_the_image_compiles_ahead_all_that_the_service_runs(livectr):
    def kernels_loaded(output):
        return set(re.findall(r"data (?:loaded from|saved to) '(.*)'", output))

    livectr.environment |= {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    ahead = subprocess.run(instruction("RUN"), env=livectr.environment, capture_output=True, text=True, check=True)
    service = livectr.start("run", lr__bits=None, poly2__bits=None, fm__bits=None, join__lateness_seconds=1)
    service.send(clicks(10, PROBE | {"price": 1.5, "tags": ["a", "b"]}))
    service.post(
        "/v1/events", [{"type": "impression", "id": n, "ts": 1e9 + 10 * n, "features": PROBE} for n in range(2000)]
    )
    service.reports(lambda report: report["events_learned"] > 10)
    service.post("/v1/rank", {"context": PROBE, "candidates": [{"id": 1, "features": {"ad": "a"}}]})
    service.post("/v1/explain", {"features": PROBE})
    assert service.stop() == 0
    assert kernels_loaded(service.output)
    assert not {Path(path).name for path in kernels_loaded(service.output) - kernels_loaded(ahead.stdout)}


@needs("docker-compose")
def test_compose_accepts_the_file_and_publishes_on_loopback_only():
    done = subprocess.run(["docker-compose", "config", "--format=json"], cwd=ROOT, capture_output=True, check=True)
    services = json.loads(done.stdout)["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}


@needs("prometheus")
def test_the_compose_services_work_together(livectr, kafka):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    api_port, prometheus_port = free_ports(2)
    places = {
        "kafka:19092": kafka.servers,
        "api:8000": f"127.0.0.1:{api_port}",
        "0.0.0.0:9090": f"127.0.0.1:{prometheus_port}",
        "0.0.0.0": "127.0.0.1",
    }

    def here(text, mounts=()):
        text = re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], str(text))
        for source, target, *_ in (mount.split(":") for mount in mounts):
            text = re.sub(rf"(^|=){target}", rf"\g<1>{livectr.folder / source}", text)
        return text

    (livectr.folder / "deploy").mkdir()
    for path in (ROOT / "deploy").glob("*.yml"):
        (livectr.folder / "deploy" / path.name).write_text(here(path.read_text()))
    creations = [
        " ".join(service["command"]) for service in services.values() if "--create" in service.get("entrypoint", ())
    ]
    for topic, partitions in re.findall(r"--topic (\S+) --partitions (\d+)", " ".join(creations)):
        kafka.create_topic(int(partitions), topic)

    image = dict(re.findall(r"(LIVECTR_\w+)=(\S+)", DOCKERFILE)) | {"LIVECTR_PORT": api_port}
    sooner = {"LIVECTR_JOIN__WINDOW_SECONDS": 2, "LIVECTR_JOIN__LATENESS_SECONDS": 1}
    livectr.settings, running = {}, {}
    for name, service in services.items():
        if "build" in service or name == "prometheus":
            mounts = service.get("volumes", [f"{name}:/data"])
            variables = image | service.get("environment", {}) | sooner
            running[name] = livectr.start(
                *(here(word, mounts) for word in service["command"]),
                program=LIVECTR if "build" in service else [name],
                **{key.removeprefix("LIVECTR_"): here(value, mounts) for key, value in variables.items() if value},
            )

    def scraped():
        query = {"query": 'livectr_events_total{outcome="learned"} > 0'}
        reply = httpx.get(f"http://127.0.0.1:{prometheus_port}/api/v1/query", params=query, trust_env=False)
        return reply.json()["data"]["result"]

    api = running["api"]
    api.reports(lambda report: report["events_learned"] >= 2000, events_rejected=0)
    api.reports(lambda report: report["join"]["outcomes"].get("clicks_matched"))
    assert api.predict(PROBE) != 0.5
    running["prometheus"].says("Server is ready")
    running["prometheus"].until(scraped)
    health = instruction("HEALTHCHECK .* CMD"), livectr.environment | {"LIVECTR_PORT": str(api_port)}
    assert subprocess.run(health[0], env=health[1], timeout=PATIENCE).returncode == 0
    assert api.stop() == running["learner"].stop() == 0
    assert subprocess.run(health[0], env=health[1], capture_output=True).returncode == 1
