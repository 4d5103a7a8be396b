PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, each worker would compile every test file for itself.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo unit test test-all test-image soak score bench lint check-install install lock

demo: install
	$(BIN)/ebbtide demo

# Each worker runs a control plane of its own, and spends much of its time waiting on it. Files go out whole, to
# share their fixtures, and in order, so that the quick unit tests fill the end.
PYTEST := $(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder

# All the tests that need no cluster.
unit: install
	$(BIN)/pytest -n 3 --dist worksteal tests/unit $(patsubst %,tests/faults/test_%.py,cascades fuzz limits schedules)

test: install
	$(PYTEST)

test-all: install
	$(PYTEST) --thorough

# Builds the image and runs it on a real kubelet. It needs root: see docs/reference/installing.md.
test-image: install
	.ci/test-image

# A story waits for more than half of its time, so it takes six to fill two cores.
# For example: make soak SOAK="-k 'test_kills and platform'"
soak: install
	$(BIN)/pytest tests/faults --soak --thorough -n 6 --maxschedchunk 1 $(SOAK)

# Inference, on the real operator installs in ../shared/installs.
score: install
	$(BIN)/python tests/score.py

# For example: make bench BENCH="--rounds 5 kubectl helm", or BENCH="--apps 100 argocd". BENCH=--help lists the rest.
bench: install
	$(BIN)/python benchmarks/run.py $(BENCH)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: install
	.ci/check-install

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Ebbtide needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

# Run after changing a version in pyproject.toml. It needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml -o requirements.lock
