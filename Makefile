# Needs Python 3.11 or later, and a C++ compiler to record or test.
PYTHON ?= python3
EXTRAS ?= dev,pjrt
BIN := .venv/bin

.PHONY: check test lint .venv

# Recompile the zoo and compare it with the goldens. Options go in ARGS="--tag smoke".
check: .venv
	$(BIN)/xla-golden check $(ARGS)

test: lint
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv: .venv/installed

# Compiled bytecode more than halves TensorFlow's import time.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@
