PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.installed
ASV := cd asv_bench && $(BIN)/asv

RANGE ?= 8242a8e HEAD --no-walk
BASE ?= main
HEAD ?= HEAD
FACTOR ?= 1.5

.PHONY: demo test test-quick test-bounds test-arm docs lint peers history compare bench-check install-check asv-machine

demo: $(READY)
	$(BIN)/python -m scripts.demo

test: $(READY)
	$(BIN)/python -m pytest -q

test-quick: $(READY)
	$(BIN)/python -m pytest -q --quick

# Every index is checked, on the four-lane vectors of processors without AVX-512.
test-bounds: $(READY)
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic $(BIN)/python -m pytest -q \
		tests/basis tests/selection tests/gp tests/fitting/test_varpro.py tests/priors tests/toeplitz tests/interpolate tests/summation \
		tests/dynamics/test_narx.py tests/dynamics/test_using.py tests/io tests/test_sequences.py

test-arm: $(READY)
	PYTHON=$(BIN)/python scripts/arm.sh -q --quick \
		tests/basis tests/selection tests/summation tests/toeplitz tests/interpolate tests/priors

docs: $(READY)
	MPLBACKEND=Agg $(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

peers: $(READY)  # with DATA=folder, also the default fit on the tables of docs/accuracy.md
	$(BIN)/python -m pip install --quiet --editable '.[peers]'
	$(BIN)/python -m scripts.peers

history: asv-machine
	$(ASV) run --show-stderr $(ASV_OPTIONS) "$(RANGE)"
	$(ASV) publish

compare: asv-machine
	$(ASV) continuous --show-stderr --no-stats --factor $(FACTOR) $(ASV_OPTIONS) $(BASE) $(HEAD)

bench-check: asv-machine
	export FASTRBF_BENCH_SMALL=1 && $(ASV) run --python=same --quick --dry-run --show-stderr

install-check: $(READY)
	$(BIN)/python -m scripts.check_install

asv-machine: $(READY)
	$(ASV) machine --yes > /dev/null

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
