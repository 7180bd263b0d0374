# Every target sets up .venv if it has to, and then calls pgdl. `make help` lists them.

PYTHON ?= python3
VENV ?= .venv

ifeq ($(OS),Windows_NT)
$(error On Windows, run pgdl inside WSL: `wsl --install` sets it up)
endif

# CUDA goes to one framework in an environment, since their builds of cuDNN overwrite each other.
TORCH_HAS_CUDA := $(wildcard $(VENV)/lib/python*/site-packages/torch/lib/libtorch_cuda.so)
GPU ?= $(if $(TORCH_HAS_CUDA),0,$(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo 1))
TENSORFLOW_HAS_CUDA := $(filter 1,$(GPU))$(wildcard $(VENV)/.ready-gpu)
CPU_TORCH = +cpu --extra-index-url https://download.pytorch.org/whl/cpu
taken = $(error $1 has CUDA in $(VENV), and only one framework can. For $2, make another: VENV=.venv-gpu)

PGDL = $(VENV)/bin/pgdl
READY = $(VENV)/.ready$(if $(filter 1,$(GPU)),-gpu) $(if $(filter 1,$(TORCH))$(filter torch,$(GPU)),$(VENV)/.ready-torch)
# TensorFlow needs an h5py that has no wheel for Python 3.14.
CHECK_PYTHON = import sys; version = sys.version_info[:2]; (3, 11) <= version <= (3, 13) or sys.exit( \
	"pgdl needs Python 3.11, 3.12 or 3.13, and %s is %d.%d. " % ((sys.executable,) + version) + \
	"Delete any $(VENV), and name one of those: make setup PYTHON=python3.13")
# On all cores, where pip would use one. As in pip, a file that does not compile is no error.
COMPILE = $(VENV)/bin/python -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib || true

# A value reaches pgdl as one word of plain text, whatever spaces, quotes or dollars it has.
unexport SUBMISSION SUBMISSIONS DATA TASK SET OUT FROM ZIP COMPETITION
quote = '$(subst ','\'',$1)'
option = $(if $(value $2),$1=$(call quote,$(value $2)))
each = $(foreach word,$(value $2),$1$(call quote,$(word)))

submission = $(if $(value SUBMISSION),$(call quote,$(value SUBMISSION)))
tasks = $(call option,--data,DATA) $(call each,--task=,TASK)
settings = $(call each,--set=,SET)
scoring = $(tasks) $(settings) $(call option,--out,OUT) $(ARGS)

ifeq ($(GPU),torch)
$(if $(TENSORFLOW_HAS_CUDA),$(call taken,TensorFlow,PyTorch))
endif

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help setup data try score compare paper zip upload bundle doctor test test-rest test-all test-installed lint docs compat bench suite lock

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' Makefile
	@echo "Variables: SUBMISSION, DATA, TASK, SET (KEY=VALUE ...), OUT, and ARGS for any other flag of pgdl"

setup: $(READY) ## create .venv [TORCH=1 adds PyTorch]. An NVIDIA GPU goes to TensorFlow, or with GPU=torch to PyTorch

$(VENV)/.ready: pyproject.toml requirements.txt
	@$(firstword $(wildcard $(VENV)/bin/python) $(PYTHON)) -c '$(CHECK_PYTHON)'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile -r requirements.txt
	@$(COMPILE)
	$(VENV)/bin/pip install --quiet --no-deps -e .
	@touch $@

$(VENV)/.ready-gpu: $(VENV)/.ready
	$(if $(TORCH_HAS_CUDA),$(call taken,PyTorch,TensorFlow))
	$(VENV)/bin/pip install --quiet -c requirements.txt -e '.[gpu]'
	@touch $@

# The versions that pgdl is tested with. Only tests and benchmarks use transformers.
$(VENV)/.ready-torch: $(VENV)/.ready
	$(VENV)/bin/pip install --quiet --no-compile -c requirements.txt transformers==5.27.1 torch==2.13.0$(if $(TENSORFLOW_HAS_CUDA),$(CPU_TORCH))
	@$(COMPILE)
	@touch $@

data: $(READY) ## fetch the competition's Tasks 1 and 2, 9.4 GB [TASK=...] [FROM=url or zip]
	@$(PGDL) data fetch $(tasks) $(call option,--from,FROM)

try: $(READY) ## run a submission on two models, with its prints and a debugger [SUBMISSION=...]
	@$(PGDL) try $(submission) $(tasks) $(settings) $(ARGS)

score: $(READY) ## score a submission and the baseline [SUBMISSION=...] [DATA=...]
	@$(PGDL) score $(submission) $(scoring)

compare: $(READY) ## rank every measure, or [SUBMISSIONS="a b"], and write a report
	@$(PGDL) compare $(submission) $(call each,,SUBMISSIONS) $(scoring)

paper: $(READY) ## lay out the fractal paper's Table 1 on the tasks present
	@$(PGDL) paper $(scoring)

zip: $(READY) ## check a submission, then write submission.zip [ZIP=...]
	@$(PGDL) pack --check $(submission) $(tasks) $(settings) $(call option,--output,ZIP) $(ARGS)

upload: $(READY) ## check a submission, then send it to Codabench: COMPETITION=id
	@$(PGDL) upload $(submission) $(call option,--competition,COMPETITION) $(tasks) $(settings) $(ARGS)

bundle: $(READY) ## write competition.zip, to host on Codabench [ZIP=...]
	@$(PGDL) bundle $(tasks) $(call option,--output,ZIP) $(ARGS)

doctor: $(READY) ## check the installation, and compare a GPU with the CPU
	@$(PGDL) doctor $(ARGS)

# Three processes keep two cores busy, since many tests wait for a timeout or a worker.
PYTEST = env -u PYTHONDONTWRITEBYTECODE $(VENV)/bin/pytest -n 3 --dist worksteal
VENV_2020 ?= .venv-2020
export PGDL_PYTHON_2020 = $(VENV_2020)/bin/python

test: $(READY) ## run the tests
	$(PYTEST) $(ARGS)

test-rest: $(READY) ## run what that leaves out: installs, TensorFlow 2.2, tutorials, a cluster, large networks
	$(PYTEST) -m 'installed or environment_2020 or tutorial or cluster or large' $(ARGS)

test-all: $(READY) ## run both
	$(PYTEST) -m '' $(ARGS)

test-installed: $(READY) ## install the wheel and the git checkout elsewhere, and use them
	$(PYTEST) -m installed $(ARGS)

lint: $(READY) ## run ruff and mypy
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: $(READY) ## build the manual as a site with search, in site/
	$(VENV)/bin/mkdocs build --strict

$(VENV_2020)/.ready: pgdl/competition/environment.py | $(READY)
	$(PGDL) environment $(VENV_2020) $(call option,--python,PYTHON37)
	@touch $@

compat: $(READY) $(VENV_2020)/.ready ## check the zips under Keras 2, Keras 3 and TensorFlow 2.2 [PYTHON37=...]
	$(PYTEST) -m compat $(ARGS)

bench: $(READY) ## measure speed and memory [DATA=...] [TASK=...]
	$(VENV)/bin/python -m benchmarks $(tasks) $(ARGS)

suite: $(READY) ## train what zoo/ describes, and compare every measure on it [FROM=images] [ARGS=--final]
	$(VENV)/bin/python -m benchmarks.suite $(call option,--sources,FROM) $(call each,,SUBMISSIONS) $(tasks) \
		$(call option,--out,OUT) $(ARGS)

lock: $(READY) ## write requirements.txt from pyproject.toml
	$(VENV)/bin/uv pip compile --quiet --universal --python-version 3.11 --extra dev --extra cluster \
		--custom-compile-command 'make lock' --no-annotate pyproject.toml -o requirements.txt
