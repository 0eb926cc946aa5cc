"""The config, the command line's errors, and the demo."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from livectr_service.config import load_config
from tests.service.running import PATIENCE, alive, until


def test_flags_override_variables_which_override_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "livectr.toml").write_text(
        'port = 1\nworkers = 2\nseed = 3\n[kafka]\nservers = "a:1"\ntopic = "file"\ngroup = "file"\n[fm]\nk = 4\n'
    )
    for name, value in {
        "PORT": "10",
        "WORKERS": "20",
        "KAFKA__TOPIC": "variable",
        "FM__BITS": "10",
        "SEED": "",
    }.items():
        monkeypatch.setenv(f"LIVECTR_{name}", value)
    config = load_config(port=0, workers=None, kafka={"servers": "b:2", "topic": None})
    assert (config.port, config.workers, config.seed, config.host) == (0, 20, 3, "127.0.0.1")
    assert (config.kafka.servers, config.kafka.topic, config.kafka.group) == ("b:2", "variable", "file")
    assert (config.model.fm.k, config.model.fm.bits) == (4, 10)


@pytest.mark.parametrize(
    ("file", "arguments", "settings", "complaint"),
    [
        ("prot = 1", "run", {}, "prot: no such setting"),
        ("port = ", "run", {}, "Cannot read livectr.toml"),
        ('[fields]\nprice = "float"', "run", {}, "fields.price.*: Input should be"),
        ("", "run --config absent.toml", {}, "Cannot read absent.toml"),
        ("", "run --workers 0", {}, "workers: "),
        ("", "run --topic clicks-2", {}, "topic would be ignored without servers"),
        ("", "run --store livectr.toml", {}, "livectr.toml"),
        ("", "run", {"kafka_topic": "a"}, "No setting is called LIVECTR_KAFKA_TOPIC"),
        ("", "run", {"fm__kk": 1}, "fm.kk: no such setting"),
        ("", "run", {"models": "lr,fm"}, "written as JSON"),
        ('models = ["ffm"]\n[ffm]\nbits = 28\nk = 32\nmax_fields = 80', "run", {}, r"The tables need [\d,]+ bytes"),
        ("", "dead-letters", {}, "There is no store at"),
        ("", "dead-letters --store . --reason label", {}, "Choose among .*bad_label"),
    ],
)
def test_a_mistake_is_named_without_a_traceback(livectr, file, arguments, settings, complaint):
    (livectr.folder / "livectr.toml").write_text(file)
    assert re.search(complaint, livectr.call(*arguments.split(), status=2, **settings))


def test_a_port_in_use_is_named(livectr):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on 127.0.0.1:{port}" in livectr.call("run", "--port", port, status=2)


def test_of_two_services_that_start_together_on_one_port_one_gives_way(livectr):
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        service = livectr.start("serve", "--port", held.getsockname()[1])
        service.until(service.children)
        held.listen()
        assert service.wait() == 2
    assert "Cannot listen" in service.output


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-c", "from livectr_service.cli import main; main()", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "river", "pydantic", "fastapi", "kafka", "httpx", "duckdb", "pyarrow"}
    assert "dead-letters" in done.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="The demo's example needs `curl`, which is not installed")
def test_the_demo_learns_answers_its_example_and_stops_cleanly(livectr):
    demo = livectr.start("demo", "--port", 0)
    example = demo.says(rf"curl {demo.url}/.*")[0]

    def blend_losses():
        return [float(row.split()[4]) for row in re.findall(r"(?m)^ *[\d,]+(?: +\d\.\d{4}){5}$", demo.output)]

    demo.until(lambda: (losses := blend_losses()) and losses[-1] < losses[0])
    reply = subprocess.run(example, shell=True, env=livectr.environment, capture_output=True, timeout=PATIENCE)
    assert 0 < json.loads(reply.stdout)["probability"] < 0.5

    children = demo.children()
    assert list(livectr.temporary.iterdir())
    demo.signal_group(signal.SIGINT)
    assert demo.wait() == 0
    until(lambda: not any(map(alive, children)))
    assert not re.search("Traceback|error", demo.output), demo.output
    assert [path.name for path in livectr.folder.rglob("*")] == ["tmp"]
