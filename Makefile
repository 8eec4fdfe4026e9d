PYTHON ?= python3
RUN_ENV := .venv-run
DEV_ENV := .venv
BIN := $(DEV_ENV)/bin

.PHONY: run test lint programs accuracy fit bench generated

run: $(RUN_ENV)/.installed
	@$(RUN_ENV)/bin/pt $(ARGS)

test: $(DEV_ENV)/.installed
	$(BIN)/pytest -n auto $(ARGS)

lint: $(DEV_ENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(RUN_ENV)/.installed: pyproject.toml
	@$(PYTHON) scripts/make_venv.py $(RUN_ENV) .
	@touch $@

$(DEV_ENV)/.installed: pyproject.toml
	@$(PYTHON) scripts/make_venv.py $(DEV_ENV) '.[dev]'
	@touch $@

programs:
	.ci/install-programs

accuracy: $(DEV_ENV)/.installed
	$(BIN)/python -m tests.zoo.accuracy $(ARGS)

fit: $(DEV_ENV)/.installed
	$(BIN)/python -m scripts.fit_model $(ARGS)

generated: $(DEV_ENV)/.installed
	$(BIN)/python scripts/generate.py

bench: $(DEV_ENV)/.installed
	$(BIN)/python -m benchmarks.plan $(ARGS)
