PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SETUP := PYTHON="$(PYTHON)" sh scripts/setup.sh $(VENV)

.PHONY: demo test lint install results bench agreement

demo: install
	$(BIN)/xbarlab run demo

test: $(VENV)/.dev install
	$(BIN)/pytest -q -n auto --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
	@$(SETUP) -

bench: $(VENV)/.dev install
	$(BIN)/python benchmarks/column_sampling.py
	$(BIN)/python benchmarks/trials.py 1000000

agreement: $(VENV)/.dev install
	$(BIN)/python benchmarks/agreement.py

# Each folder's tables say which commands made it. All are listed before the first one runs.
results: install
	for folder in results/*/; do \
	    for step in run:curves characterize:datasheet validate:validation budget:budget tails:tails; do \
	        [ -f "$$folder$${step#*:}.csv" ] && echo "$${step%:*} $$folder"; \
	    done; \
	done | sort -s -k2,2 | while read -r command folder; do \
	    $(BIN)/xbarlab $$command "$$folder" --out "$$folder" </dev/null || exit; \
	done

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(SETUP) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt
	@$(SETUP) ".[dev]"
	@touch $@ $(VENV)/.installed
