# Each target sets up what it needs in $(VENV), given only Python 3.11 or later and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: help demo test soak fuzz limits foreign lint bench docs picture

help:
	@echo "make demo    a short tour against an embedded SSH host"
	@echo "make test    the tests; ARGS='-k upload' goes to pytest"
	@echo "make foreign install other people's MCP clients, which make test then tries; needs Node 24"
	@echo "make soak    CALLS=10000 mixed calls under faults; needs Linux and root"
	@echo "make fuzz    generated input for each parser, INPUTS=3000 each, from SEED=1"
	@echo "make limits  the limits that are costly to reach, at full size"
	@echo "make lint    format, lint, types and layers"
	@echo "make docs    rewrite docs/tools.md from the code; make picture redraws docs/demo.svg"
	@echo "make bench   speed beside other servers; ARGS='--help' for options"

demo: $(VENV)/.installed
	@$(BIN)/longline demo

test: $(VENV)/.installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

soak: $(VENV)/.installed-test
	unshare --mount $(BIN)/pytest -qs --tb=short --timeout 1800 tests/soak/soak.py

fuzz: $(VENV)/.installed-test
	ulimit -v 2000000; $(BIN)/pytest -q --tb=short --timeout 1800 $(ARGS) tests/soak/fuzz.py

limits: $(VENV)/.installed-test
	ulimit -d 2000000; $(BIN)/pytest -q --tb=short --timeout 600 --durations 0 $(ARGS) tests/soak/limits.py

foreign:
	npm install --prefix tests/foreign --no-package-lock --ignore-scripts --no-audit --no-fund

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python -m scripts.tools_page

picture: $(VENV)/.installed
	$(BIN)/python -m scripts.demo_picture

bench: $(VENV)/.installed-test
	$(BIN)/python -m bench $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Longline needs Python 3.11 or later: try make PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@
