PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SETUP := PYTHON="$(PYTHON)" sh scripts/setup.sh $(VENV)

.PHONY: demo test lint install results

demo: install
	$(BIN)/xbarlab run demo

test: $(VENV)/.dev install
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
	@$(SETUP) -

results: install
	for folder in results/*/; do $(BIN)/xbarlab run "$$folder" --out "$$folder" || exit; done

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(SETUP) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt
	@$(SETUP) ".[dev]"
	@touch $@ $(VENV)/.installed
