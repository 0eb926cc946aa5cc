"""The manual agrees with the code, and its examples run."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer

from livectr.features.encoder import Encoder
from livectr.settings import ModelSettings
from livectr_service.cli import app
from livectr_service.config import load_config
from livectr_service.reading.reader import REASONS, Reader
from livectr_service.sources.base import Chunk
from tests.docs.reference import reference
from tests.service.running import Livectr

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(language):
    found = [code for page in PAGES for code in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())]
    assert found
    return found


def commands(program):
    """Return the commands of the indented and the shell examples that start a program."""
    texts = [*blocks("sh"), *(code for page in PAGES for code in re.findall(r"(?m)(?:^    .*\n)+", page.read_text()))]
    pattern = rf"(?m)^\s*(?:[A-Z_]+=\S+\s+)*({program} (?:'[^']*'|[^\n'#|>])*)"
    found = [command for text in texts for command in re.findall(pattern, text.replace("\\\n", " "))]
    assert found
    return found


def test_the_configuration_reference_is_current():
    assert (ROOT / "docs/configuration.md").read_text() == reference()


def test_every_reason_for_rejection_is_explained():
    table = (ROOT / "docs/events.md").read_text().partition("| Reason |")[2]
    assert {name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row.partition(" | ")[0])} == set(
        REASONS
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}, anchor


def test_configs_load(tmp_path):
    for text in blocks("toml"):
        (tmp_path / "livectr.toml").write_text(text)
        assert Encoder(load_config(tmp_path / "livectr.toml").model).settings


def test_events_are_read():
    lines = [
        line.encode() for text in blocks("json") for line in text.splitlines() if re.match(r'\{"(label|type)"', line)
    ]
    chunk = Chunk("docs:0", "events", range(len(lines)), lines, [1798900000_000] * len(lines), [], [])
    batch = Reader(Encoder(ModelSettings())).read(chunk, reached=1 << 62)
    assert batch.problems == []
    assert len(batch.labelled.targets) + sum(len(arrivals.table) for arrivals in batch.arrivals) == len(lines)


def test_the_example_transform_gives_an_event():
    names = {}
    exec(next(code for code in blocks("python") if "def events(" in code), names)
    assert list(names["events"](None, {}, b"impression,a1,espn")) == [
        {"type": "impression", "id": "a1", "features": {"site": "espn"}}
    ]


@pytest.mark.parametrize("line", commands("livectr"))
def test_commands_and_their_options_exist(line):
    command, words = typer.main.get_command(app), shlex.split(line)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert {word for word in words if word.startswith("--")} <= {
        name for option in command.params for name in option.opts
    }


def test_the_file_commands_and_curl_lines_run(tmp_path):
    with Livectr(tmp_path, store=None) as livectr:
        (tmp_path / "clicks.csv").write_text("click,site,ad\n" + "1,espn,a7\n0,nbc,a8\n0,espn,a8\n" * 20)
        training, running = (
            next(line for line in commands("livectr") if line.startswith(f"livectr {start}"))
            for start in ("train clicks.csv --store", "run --store model")
        )
        assert "blend" in livectr.call(*shlex.split(training)[1:])
        service = livectr.start(*shlex.split(running)[1:])
        for line in (line for line in commands("curl") if "localhost:8000/v1/" in line):
            words = shlex.split(line.replace("localhost:8000", service.url))
            reply = subprocess.run(
                [*words, "--fail-with-body", "--silent", "--noproxy", "*"], capture_output=True, check=True
            )
            assert json.loads(reply.stdout).keys() & {"version", "accepted"}
        service.reports(lambda report: report["events_learned"] > 60)
