# Each target sets up what it needs. PYTHON must be 3.11 for `test` and `bench`, since RecSim's TensorFlow is.
PYTHON ?= python3

.PHONY: run test lint installs bench

run: .venv/.base
	.venv/bin/python entry/serial_main.py -c config/bitflip.py

test: .venv/.all lint
	.venv/bin/python -m pytest -q --numprocesses 2 --dist worksteal

lint: .venv/.all
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/mkdocs build --strict

# The lowest and the highest Python, and the lowest versions that setup.py allows. It needs micromamba.
installs:
	.ci/install 3.11 wheel
	.ci/install 3.12 git
	.ci/install 3.11 lowest

# Stable-Baselines3 loads TensorFlow wherever that is installed, so the races get a venv without RecSim.
bench: .venv/.all .venv-bench/.peers .venv-sbx/.peer .venv-d3rlpy/.peer
	.venv-bench/bin/python -m benchmarks.race
	.venv-bench/bin/python -m benchmarks.same_work
	.venv-bench/bin/python -m benchmarks.zoo_race
	.venv-bench/bin/python -m benchmarks.overhead
	.venv-bench/bin/python -m benchmarks.fetch
	.venv/bin/python -m benchmarks.overhead
	.venv/bin/python -m benchmarks.simulation
	.venv/bin/python -m benchmarks.scaling
	.venv/bin/python -m benchmarks.auto
	.venv/bin/python -m benchmarks.offline learning
	.venv/bin/python -m benchmarks.offline_race

install = $(@D)/bin/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python

.venv/.base: setup.py | .venv/bin/uv
	$(install) -e .
	touch $@

.venv/.all: setup.py | .venv/bin/uv
	$(install) -e ".[recsim,dm,ray,onnx,robotics,search,logs,dev]"
	touch $@

.venv-bench/.peers: setup.py | .venv-bench/bin/uv
	$(install) -e ".[robotics,dm]" "stable-baselines3==2.9.*" "sb3-contrib==2.9.*" "rl_zoo3==2.9.*" box2d popgym
	touch $@

.venv-sbx/.peer: | .venv-sbx/bin/uv
	$(install) "sbx-rl==0.28.*" "torch<2.13"
	touch $@

.venv-d3rlpy/.peer: | .venv-d3rlpy/bin/uv
	$(install) "d3rlpy==2.8.*" "torch<2.13" pandas pyarrow
	touch $@

.venv/bin/uv .venv-bench/bin/uv .venv-sbx/bin/uv .venv-d3rlpy/bin/uv: %/bin/uv:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet uv
