PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
FLINK := 2.2.1
FLINK_HOME = $$(echo $(CURDIR)/.cache/flink/lib/*/site-packages/pyflink)
FLINK_JAR := mvn -B -q dependency:copy -Dartifact=org.apache.flink:

.PHONY: demo test test-flink lint bench soak lock

demo: .venv/.run
	@exec $(BIN)/livectr demo

# The tests mostly wait on other processes, so three run at once. They share kernels that are compiled first.
test: .venv/.dev
	$(BIN)/python -m livectr_service.precompile
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-flink: .venv/.dev .cache/flink/.installed
	FLINK_HOME=$(FLINK_HOME) $(BIN)/pytest tests/flink

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.dev .venv/.bench
	$(BIN)/python -m benchmarks.speed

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

# Only Flink's jars and scripts are used, so its Python dependencies are left out. Its SQL client lacks the gateway.
.cache/flink/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-deps apache-flink==$(FLINK) apache-flink-libraries==$(FLINK)
	$(FLINK_JAR)flink-sql-gateway:$(FLINK) -DoutputDirectory=$(FLINK_HOME)/opt
	$(FLINK_JAR)flink-sql-connector-kafka:5.0.0-2.2 -DoutputDirectory=$(FLINK_HOME)/lib
	@touch $@
