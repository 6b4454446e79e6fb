# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint simulate crashes soak fuzz bench arm-wheels

demo: .venv/base
	$(BIN)/cloudletchain demo $(ARGS)

install: .venv/base

# The tests start hundreds of processes, which must not each compile the source. And many of them
# mostly wait, so there are more workers than a small machine has cores.
test: .venv/dev
	$(BIN)/python -m compileall -q agent cloudlet cloudletchain common firmware_sim
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

simulate: .venv/dev
	$(BIN)/python -m tests.simulator --seeds 10000 $(ARGS)

crashes: .venv/dev
	$(BIN)/python -m tests.crashes --kills 100 $(ARGS)

soak: .venv/dev
	$(BIN)/python -m tests.soak $(ARGS)

fuzz: .venv/fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

# Fails unless every base dependency, as pinned, has a 64-bit ARM wheel for glibc 2.28.
ARM_PYTHONS ?= 3.11 3.12 3.13 3.14
ARM_PLATFORMS := manylinux2014 $(foreach minor,$(shell seq 17 28),manylinux_2_$(minor))
arm-wheels: .venv/base
	@for version in $(ARM_PYTHONS); do \
	  $(PIP) --dry-run --ignore-installed --target .venv/unused --only-binary=:all: \
	    --python-version $$version $(ARM_PLATFORMS:%=--platform %_aarch64) . || exit; \
	  echo "Python $$version: every dependency has an aarch64 wheel"; \
	done

# openmined.psi and Flower pin older libraries than we take, and work with the newer ones.
bench: .venv/bench
	$(PIP) --no-deps "openmined.psi==2.0.6; platform_machine == 'x86_64'"
	$(PIP) --no-deps flwr==1.42.0 grpcio==1.86.1 httpx==0.29.0 iterators==0.2.0 pycryptodome==4.8.1
	$(BIN)/python -m benchmarks $(ARGS)

# Little of what is installed is ever imported, so that is compiled when it is.
.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --no-compile --editable .
	touch $@

.venv/dev .venv/bench .venv/fuzz: .venv/base
	$(PIP) --no-compile --editable '.[$(@F)]'
	touch $@
