# Needs Python 3.11 or later, and a C++ compiler to record or test.
PYTHON ?= python3
EXTRAS ?= dev,pjrt,offline-gpu,peers
BIN := .venv/bin
# Compiled bytecode more than halves TensorFlow's import time. Files that are linked from uv's
# cache would seem changed, to the tests of --changed, whenever uv links them elsewhere too.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --link-mode copy \
	--constraint constraints.txt --editable

.PHONY: check check-offline check-constraints test test-lowest test-newest lint .venv

# Recompile the zoo, without its real-size models, and compare it with the goldens.
# Options go in ARGS="--tag smoke".
check: .venv/for-check
	$(BIN)/xla-golden check --tag '!large' $(ARGS)

# Compile the tagged part of the zoo for a GPU and a TPU, with neither at hand.
check-offline: .venv
ifeq ($(shell uname -sm),Linux x86_64)
	$(BIN)/xla-golden check --tag accelerator --tag partitioned --platform offline-h100
	@if $(BIN)/uv pip show --quiet --python $(BIN)/python libtpu; then \
		$(BIN)/xla-golden check --tag accelerator --platform offline-tpu-v5e; \
	else echo "NOT CHECKED: TPU HLO. libtpu is not installed."; fi
else
	@echo "NOT CHECKED: GPU and TPU HLO. Their compilers are not built for $(shell uname -sm)."
endif

test: lint check-constraints check check-offline
	$(BIN)/pytest -n 2 tests $(PYTEST_ARGS)

# Install the lowest versions that pyproject.toml allows, and test with them. JAX needs a newer
# NumPy than we do, so it is added only after a first round.
LOWEST := $(BIN)/uv pip install --quiet --python .venv-lowest --compile-bytecode
LOWEST_TESTS := tests/cases tests/store tests/reports tests/pytest_plugin \
	tests/released/test_formats.py tests/machines/test_installation.py \
	tests/end_to_end/test_check.py tests/end_to_end/test_record.py \
	tests/end_to_end/test_output.py tests/review/test_commands.py
LOWEST_JAX_TESTS := tests/released tests/platforms/test_replay.py tests/platforms/test_builds.py \
	tests/machines/test_devices.py tests/bench/test_command.py
# Four tests need fast math to give a wrong result, which it does not in TensorFlow 2.19.
LOWEST_PYTEST := .venv-lowest/bin/pytest -n 2 -k "not (blesses_no_miscompile or \
	wrong_result_gets_no or fast_math_fails_a_nan_case or released_reproducer_still_shows)"
test-lowest: .venv/for-check
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(LOWEST) --resolution lowest-direct --editable . "tensorflow>=2.19" "keras>=3.11.3"
	$(LOWEST) hypothesis pytest-xdist
	$(LOWEST_PYTEST) $(LOWEST_TESTS)
	$(LOWEST) --resolution lowest-direct --editable ".[pjrt,peers]" "tensorflow>=2.19"
	$(LOWEST_PYTEST) $(LOWEST_JAX_TESTS)

# Install the newest JAX and no TensorFlow, on a Python that it runs on, and test with it.
# Its HLO is not that of the goldens, so the zoo is recorded anew, in a copy.
NEWEST := .venv-newest/bin
NEWEST_CASES ?= jax_programs
NEWEST_TESTS ?= tests/end_to_end/test_jax_libraries.py tests/end_to_end/test_jax_linalg.py \
	tests/capture/test_suite.py
test-newest: .venv/for-check
	python="$$($(BIN)/python tools/python_for.py jaxlib)" && \
		$(BIN)/uv venv --quiet --clear --python "$$python" .venv-newest
	$(BIN)/uv pip install --quiet --python .venv-newest --editable ".[zoo]" mpmath
	$(NEWEST)/xla-golden setup
	mkdir .venv-newest/zoo && cp -r models .venv-newest/zoo
	cd .venv-newest/zoo && git init --quiet && echo "[tool.xla-golden]" >pyproject.toml && \
		PYTHONDONTWRITEBYTECODE= ../bin/xla-golden record $(NEWEST_CASES)
	$(if $(NEWEST_TESTS),$(NEWEST)/pytest $(NEWEST_TESTS))

# See that constraints.txt can be installed on each Python.
check-constraints: .venv/for-check
	printf '%s\n' 3.11 3.12 3.13 3.14 | xargs -P 4 -n 1 $(BIN)/uv pip compile pyproject.toml --quiet \
		--only-binary :all: --constraint constraints.txt --extra tensorflow --extra $(EXTRAS) \
		--python-version >/dev/null

lint: .venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv: .venv/installed

# The product, and what the zoo imports.
.venv/for-check: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) ".[tensorflow,zoo]"
	$(BIN)/python -m compileall -q xla_golden
	touch $@

# With the other compilers and the tools for development.
.venv/installed: .venv/for-check
	$(INSTALL) ".[$(EXTRAS)]"
	@# Not every package index serves libtpu, and nothing else depends on it.
	@$(INSTALL) ".[offline-tpu]" 2>/dev/null || echo "NOT INSTALLED: libtpu, the TPU compiler."
	touch $@
