PYTHON ?= python3
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
BENCH := out/benchmark

.PHONY: demo test lint package benchmark constraints

demo: .venv/installed
	$(BIN)/modelrank run pipelines/randhie.toml
	$(BIN)/modelrank sql out/randhie "select plan, model_id, runner_up, margin from winners"

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

package: .venv/installed-dev
	bash .ci/check-package

benchmark: .venv/installed-dev
	$(PYTHON) -m venv $(BENCH)/env
	$(BENCH)/env/bin/pip install --quiet --constraint constraints.txt .
	$(BIN)/python benchmarks/speed.py --env $(BENCH)/env --data $(BENCH)/data $(SECTIONS)

constraints: .venv/installed-dev
	$(BIN)/pip list --format freeze --exclude modelrank --exclude pip --exclude setuptools > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[dev]"
	touch $@ .venv/installed
