# Each target sets up .venv first. Choose the interpreter with: make test PYTHON=/path/to/python
PYTHON ?= python3.15
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/qhw run experiments/demo.yaml

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

# The peer of benchmarks/exact.py, whose compiled device has no build for Python 3.15.
.venv-pennylane:
	python3.14 -m venv $@
	$@/bin/pip install -q 'pennylane>=0.45.1' scikit-learn
