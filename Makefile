PYTHON ?= python3
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
FLOORS := .venv/floors
PYTEST := pytest --numprocesses auto --dist worksteal
COMPILE := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11 pyproject.toml

.PHONY: demo test floors lint package benchmark constraints

demo: .venv/installed
	$(BIN)/modelrank run pipelines/randhie.toml
	$(BIN)/modelrank sql out/randhie "select plan, model_id, runner_up, margin from winners"

test: .venv/installed-dev
	$(BIN)/$(PYTEST)

floors: | $(BIN)/pip
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/pip install --quiet --no-compile --constraint constraints-floors.txt --editable ".[test]"
	$(FLOORS)/bin/$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

package: .venv/installed-dev
	bash .ci/check-package

benchmark: .venv/installed-dev
	$(BIN)/python benchmarks/speed.py --data out/benchmark $(SECTIONS)
ifndef SECTIONS
	$(BIN)/python benchmarks/using.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/nights.py cost
endif

constraints: .venv/installed-dev
	$(COMPILE) --extra dev --output-file constraints.txt
	grep -v '^requires' pyproject.toml | grep -oE '[a-z0-9]+(\[[a-z]+\])?>=[0-9.]+' | sed -E 's/(\[.*\])?>=/==/' \
		| $(COMPILE) --extra test --constraint - --output-file constraints-floors.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[dev]"
	touch $@ .venv/installed
