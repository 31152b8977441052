PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
PEERS := .venv-benchmarks/bin
BENCHMARK ?= speed

.PHONY: demo install test test-system test-full lint benchmark

demo: .venv/product
	$(BIN)/tapemill run examples/archive -o out
	$(BIN)/tapemill search out lighthouse

install: .venv/installed

test: install
	$(PYTEST)

test-system: install
	$(PYTEST) -m "system and not full"

test-full: install .venv-recipes/installed
	$(PYTEST) -m ""

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv-benchmarks/installed
	$(PEERS)/python -m compileall -q configs flows model stages tapemill
	$(PEERS)/python -m benchmarks.$(BENCHMARK) $(FLAGS)

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tapemill needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | .venv/bin/pip
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable .
	touch $@

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dask,dev,mlx,speakers]'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps silero-vad
	touch $@ .venv/product

.venv-recipes/installed: tests/recipes.txt
	$(PYTHON) -m venv .venv-recipes
	.venv-recipes/bin/python -m pip install --quiet --requirement tests/recipes.txt
	touch $@

.venv-benchmarks/installed: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-benchmarks
	$(PEERS)/python -m pip install --quiet --constraint constraints.txt --editable '.[mlx,speakers]' --requirement benchmarks/requirements.txt
	$(PEERS)/python -m pip install --quiet --constraint constraints.txt --no-deps silero-vad
	touch $@
