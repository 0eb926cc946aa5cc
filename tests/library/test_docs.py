import doctest
import importlib
import pkgutil
from pathlib import Path

import pytest

import livectr
from livectr.learners import LEARNERS
from livectr.model import table_bytes
from livectr.settings import ModelSettings

DOCS = Path(__file__).parents[2] / "docs"


def test_the_examples_in_docstrings():
    modules = (importlib.import_module(found.name) for found in pkgutil.walk_packages(livectr.__path__, "livectr."))
    failed, attempted = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert failed == 0 < attempted


def test_the_examples_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(DOCS / "python.md"), module_relative=False)
    assert failed == 0 < attempted


@pytest.mark.parametrize("name", LEARNERS)
def test_the_manual_states_the_default_memory(name):
    settings = ModelSettings(models=[name])
    assert f"| {getattr(settings, name).bits} | {table_bytes(settings) >> 20} MiB |" in (DOCS / "models.md").read_text()
