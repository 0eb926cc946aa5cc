PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint soak lock

demo: .venv/.run
	@exec $(BIN)/livectr demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: .venv/.dev
	$(BIN)/python -m benchmarks.soak

# Pins every dependency for every supported Python. Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --group dev --group bench --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

.venv/.run: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade "pip>=25.1"
	$(PIP) --editable .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.run
	$(PIP) --group $*
	@touch $@
