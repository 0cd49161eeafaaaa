# Every target sets itself up, into .venv. uv is fetched into .uv when it is not on PATH.
UV := $(shell command -v uv || echo .uv/bin/uv)
BIN := .venv/bin

.PHONY: run test setup lint test-embeddings test-install test-live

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

bench-%: setup
	$(BIN)/python -m benchmarks.$*

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv
