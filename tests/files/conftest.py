import csv
import io
import json
import logging
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from livectr_service.cli import main


@pytest.fixture
def livectr(tmp_path, monkeypatch, capfd):
    """Run the command in this process, in an empty folder, with small tables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setenv("COLUMNS", "120")
    for learner in ("LR", "POLY2", "FM", "FFM"):
        monkeypatch.setenv(f"LIVECTR_{learner}__BITS", "14")

    def run(*arguments, code=0, stdin=None):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["livectr", *map(str, arguments)])
        if stdin is not None:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main()
        sys.stdout.flush()
        out, err = capfd.readouterr()
        assert stop.value.code == code, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def train(livectr):
    """Train on a path or on a file's contents. Return the report, with the lines of `--predictions`."""

    def run(data, *options, **keywords):
        if not isinstance(data, Path):
            Path("data").write_bytes(data.encode() if isinstance(data, str) else data)
            data = "data"
        report = json.loads(livectr("train", data, "--json", "--predictions", "p.txt", *options, **keywords).out)
        return SimpleNamespace(
            **report, lines=Path("p.txt").read_text().split("\n")[:-1], said=" ".join(report["notes"])
        )

    return run


@pytest.fixture
def refusal(livectr):
    """Return the error with which `train` refuses a file's contents."""

    def run(data, *options):
        Path("data").write_bytes(data.encode() if isinstance(data, str) else data)
        return livectr("train", "data", *options, code=2).err

    return run


@pytest.fixture
def rows():
    """A simulated log, with a column of each kind."""
    rng = random.Random(1)
    sites = [rng.choice(["espn", "nbc news", "Zürich", "東京"]) for _ in range(600)]
    return [
        {
            "click": int(rng.random() < (0.5 if site == "espn" else 0.15)),
            "seen": str(datetime(2024, 3, 9) + timedelta(minutes=37 * i)),
            "site": site,
            "price": round(rng.uniform(500, 3000), 2),
            "views": int(rng.lognormvariate(3, 2)) if rng.random() < 0.9 else None,
            "slot": rng.choice([1, 2, 3]),
        }
        for i, site in enumerate(sites)
    ]


@pytest.fixture
def as_csv():
    def write(rows, header=True, **dialect):
        out = io.StringIO()
        csv.writer(out, lineterminator="\n", **dialect).writerows([rows[0]] * header + [row.values() for row in rows])
        return out.getvalue()

    return write
