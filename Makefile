PYTHON ?= python3
BIN := .venv/bin
SIZES ?= 135M 360M 1.7B
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Most installed modules are never imported, so each is compiled at its first use, and kept.
INSTALL += --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-ray gpu-check lint probes

# Flags go in ARGS: make run ARGS="--model HuggingFaceTB/SmolLM2-360M-Instruct"
run: .venv/.run
	exec $(BIN)/misgiving serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

test-ray: .venv/.dev
	$(INSTALL) --editable '.[ray]'
	$(BIN)/pytest tests/shipping/test_ray.py $(ARGS)

gpu-check: .venv/.run
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

probes: .venv/.run
	PATH="$(BIN):$$PATH" probes/bundled/rebuild.sh "$(DATA)" $(SIZES)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a minute or two." >&2
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: .venv/.run
	$(INSTALL) --editable '.[dev]'
	@touch $@
