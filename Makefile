PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)-lowest
SETUP := PYTHON="$(PYTHON)" sh scripts/setup.sh $(VENV)

.PHONY: demo test test-slow test-all test-lowest lint install results bench agreement audit docs

demo: install
	$(BIN)/xbarlab run demo

test: $(VENV)/.dev install
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-slow: $(VENV)/.dev install
	$(BIN)/pytest -q -n auto --dist worksteal -m slow

# The quick tests, with every dependency at the floor that pyproject.toml gives it.
test-lowest: install
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE 's/.*"([A-Za-z-]+)(\[.*\])?>=([0-9.]+)".*/\1==\3/p' pyproject.toml > $(LOWEST)/floors.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/floors.txt --editable ".[test]"
	$(LOWEST)/bin/pytest -q -n auto --dist worksteal -m "not slow"

test-all: $(VENV)/.dev install
	XBARLAB_EVERY_DESIGN=1 $(BIN)/pytest -q -n auto --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
	@$(SETUP) -

docs: $(VENV)/.dev
	$(BIN)/python scripts/campaign_reference.py
	$(BIN)/python scripts/schematics.py

bench: $(VENV)/.dev install
	$(BIN)/python benchmarks/column_sampling.py
	$(BIN)/python benchmarks/trials.py 1000000
	$(BIN)/python benchmarks/designs.py
	$(BIN)/python benchmarks/transistor_level.py
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/import_cells.py xlsx

agreement: $(VENV)/.dev install
	$(BIN)/python benchmarks/agreement.py common
	$(BIN)/python benchmarks/agreement.py rare

audit: $(VENV)/.dev install
	$(BIN)/python benchmarks/importance_sampling.py
	$(BIN)/python benchmarks/tails_audit.py --skip 44

results: install
	$(BIN)/python scripts/regenerate_results.py $(FOLDERS)
	$(BIN)/python scripts/against_xcrypt.py

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(SETUP) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt
	@$(SETUP) ".[dev]"
	@touch $@ $(VENV)/.installed
