# Every target sets itself up, into .venv. uv is fetched into .uv when it is not on PATH.
UV := $(shell command -v uv || echo .uv/bin/uv)
BIN := .venv/bin
PEERS_DIR := $(or $(WARMLINE_TEST_CACHE),.cache)/peers

.PHONY: run test setup lint test-embeddings test-install test-live test-ray peers test-peers lab

run: setup
	@if $(BIN)/python -m warmline.cli.configured; then $(BIN)/warmline; else $(BIN)/warmline demo; fi

test: setup
	$(BIN)/pytest -q -n auto

setup: $(UV)
	@$(UV) sync --quiet --frozen --all-extras

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-embeddings: setup
	$(BIN)/pytest -q -m embeddings

test-install: setup
	UV=$(abspath $(UV)) $(BIN)/pytest -q -m install

test-live: setup
	@$(UV) sync --quiet --frozen --all-extras --group live
	$(BIN)/pytest -q -m live -rP

test-ray: setup
	$(BIN)/pytest -q -m ray

# PEERS="codex pi" chooses some of the other harnesses. By default, all of them.
peers: setup
	UV=$(abspath $(UV)) $(BIN)/warmline lab install --peers-dir "$(PEERS_DIR)" $(PEERS)

test-peers: peers
	$(BIN)/pytest -q -m peers

# A peer that does not install is shown as missing.
lab: setup
	-$(MAKE) peers
	$(BIN)/warmline lab --peers-dir "$(PEERS_DIR)" $(addprefix --peer ,$(PEERS))

# The headline benchmark. ARGS="--part footprint" or ARGS="--peer pi" runs less.
bench-day: setup
	-$(MAKE) peers
	@$(UV) sync --quiet --frozen --all-extras --group live
	$(BIN)/python -m benchmarks.day $(ARGS)

# Against the first release, or another with COMMIT=main.
bench-startup: setup
	$(BIN)/python -m benchmarks.startup $(COMMIT)

bench-%: setup
	$(BIN)/python -m benchmarks.$*

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv
