PYTHON ?= python3
BIN := .venv/bin
ENVS ?= cartpole-swingup franka-reach drone-hover go2-walk
POOLS ?= benchmarks/pools
OUT ?= bench.json

.PHONY: run test lint bench

run: .venv/installed ## Design a reward for a Franka arm, with no key
	$(BIN)/rewardsmith run examples/franka-reach.yaml

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

bench: .venv/installed-dev ## Race against Eureka's protocol; takes hours
	$(BIN)/python -m benchmarks.search --pools "$(POOLS)" --out "$(OUT)" $(ENVS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed
