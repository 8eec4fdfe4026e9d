PYTHON ?= python3
RUN_ENV := .venv-run
DEV_ENV := .venv
BIN := $(DEV_ENV)/bin
# Live tests spend much of their time waiting for a sample, so four more than the cores.
WORKERS ?= $(shell expr $$(nproc) + 4)

.PHONY: run test test-installers test-agents test-machine guest machine-programs lint programs accuracy incidents zoo record-zoo fit bench generated release-data compiled

run: $(RUN_ENV)/.installed
	@$(RUN_ENV)/bin/pt $(ARGS)

test: compiled
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

test-installers: compiled
	$(BIN)/pytest tests/installers.py $(ARGS)

# The agents are large, so only this installs them. The umask lets the sandbox's user run them.
test-agents: compiled
	cd tests/agents && umask 022 && { npm ls --depth=0 >/dev/null 2>&1 || npm install --no-package-lock --no-audit --no-fund --loglevel=error; }
	$(BIN)/python -m tests.agents.measure $(ARGS)

test-machine: machine-programs $(DEV_ENV)/.installed
	$(BIN)/pytest -c pyproject.toml tests/machine $(ARGS)

guest: machine-programs $(DEV_ENV)/.installed
	$(BIN)/python -m tests.machine.guest

machine-programs:
	@.ci/install-programs machine

# For macOS, mypy reports on every file but those of host/linux/, whose types it still reads.
lint: $(DEV_ENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --exclude /host/linux/ --follow-imports silent --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

programs:
	.ci/install-programs

accuracy: compiled
	$(BIN)/python -m tests.generated.accuracy $(ARGS)

incidents: compiled
	$(BIN)/python -m tests.incidents.score $(ARGS)

zoo: compiled
	$(BIN)/python -m tests.zoo.accuracy $(ARGS)

record-zoo: compiled
	$(BIN)/python -m tests.zoo.recordings

fit: compiled
	$(BIN)/python -m scripts.count_observations $(ARGS)
	$(BIN)/python -m scripts.fit_model

generated: $(DEV_ENV)/.installed
	$(BIN)/python -m scripts.generate

release-data: compiled
	$(BIN)/python -m scripts.generate --baseline
	$(BIN)/python -m scripts.record_state

bench: compiled
	$(BIN)/python -m benchmarks.plan $(ARGS)

# The sandbox's user cannot write to the checkout, so it would compile pt anew on every run.
compiled: $(DEV_ENV)/.installed
	@$(BIN)/python -m compileall -q src

$(RUN_ENV)/.installed: pyproject.toml
	@$(PYTHON) scripts/make_venv.py $(RUN_ENV) .
	@touch $@

$(DEV_ENV)/.installed: pyproject.toml
	@$(PYTHON) scripts/make_venv.py $(DEV_ENV) '.[dev]'
	@touch $@
