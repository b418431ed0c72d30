PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
LOWEST ?= build/lowest

.PHONY: install demo test test-slow test-lowest lint gpu-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[benchmarks,dev,tune]"
	touch $@

# A first run compiles numba's loops, which takes a third of the time for one thread.
demo: export OMP_NUM_THREADS = 1
demo: $(INSTALLED)
	$(BIN)/dgl-gsl run datasets/example --out runs/example
	$(BIN)/dgl-gsl compare digits --models gcn,vgcn --corrupt rewire:0,0.3,0.6 --seeds 1 \
		--set network=pagerank epochs=100 --out runs/sweep

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow

# On the lowest versions that pyproject.toml accepts. PYTHON must be 3.11.
test-lowest:
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --constraint constraints-lowest.txt --editable ".[benchmarks,dev,tune]"
	$(LOWEST)/bin/python -m pytest

# With the Python that has your CUDA build of torch, and this package's benchmarks and dev extras.
gpu-check:
	$(PYTHON) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU.")'
	$(PYTHON) -m pytest tests/test_gpu.py
	$(PYTHON) pipelines/benchmarks/gpu.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
