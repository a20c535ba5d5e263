PYTHON ?= python3
BIN := .venv/bin
SOURCE := api cli tools pipelines components training evaluation dataset store inference models tasks core
TFX := pipelines/tfx
TFX_BIN := .venv-tfx/bin
SOURCE_FILES := $(shell find $(SOURCE) -type f -not -path '*/__pycache__/*' -not -path '$(TFX)/*' | sort | cksum | cut -d' ' -f1)
# A strict editable install links each file, so it is made again whenever one is added or removed.
INSTALLED := .venv/installed-$(SOURCE_FILES)

# uv installs the pinned lists many times faster than pip.
UV_VERSION := 0.13.15
UV_INSTALL := $(BIN)/uv pip install --quiet --no-deps
# Only .venv's libraries are compiled as they are installed. Python compiles the rest on first use, and has to keep the
# result, or each of the tests' many processes would compile it again.
unexport PYTHONDONTWRITEBYTECODE

# Importing and tracing, most of a test's time, use one core, so several test files run at a time. A file stays in one
# process, because its tests share trained models. tests/conftest.py puts the slowest files first.
# A process that dies ends the run: after replacing one, xdist can wait for ever.
WORKERS ?= 2
IN_PARALLEL := --numprocesses=$(WORKERS) --dist=loadfile --no-loadscope-reorder --max-worker-restart=0
PYTEST := $(BIN)/pytest $(IN_PARALLEL)
QUICK_SUITE := -m "not heavy" --ignore tests/integration

.PHONY: install install-notebook install-reference install-browser install-tfx install-kubernetes install-integration
.PHONY: install-release install-peers install-peers-gpu install-s3 install-3.13 install-oldest-kfp install-tensorboard
.PHONY: install-gpu install-tpu-compiler test-tpu-compile
.PHONY: install-newest install-lowest test-newest test-lowest
.PHONY: demo lint docs fuzz bench bench-gpu
.PHONY: test test-all test-shardline test-heavy test-integration test-manifests test-tfx test-3.13

install: $(INSTALLED)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv==$(UV_VERSION)

.venv/requirements: requirements.txt requirements-dev.txt | $(BIN)/uv
	$(UV_INSTALL) --python $(BIN)/python --compile-bytecode --requirements requirements-dev.txt
	touch $@

$(INSTALLED): .venv/requirements pyproject.toml setup.py | $(BIN)/uv
	$(UV_INSTALL) --python $(BIN)/python --reinstall --editable . --config-setting editable_mode=strict
	rm -f .venv/installed-*
	touch $@

# Colab's Python, which is also the newest that Shardline supports.
PYTHON_3_13 := .venv-python3.13/bin/python
PYTHON_3_11 := .venv-python3.11/bin/python

.venv-python%/bin/python:
	rm -rf .venv-python$*
	micromamba create --yes --quiet --prefix ./.venv-python$* --override-channels --channel conda-forge python=$*

install-3.13: .venv-3.13/installed-$(SOURCE_FILES)

.venv-3.13/requirements: requirements.txt requirements-dev.txt | $(BIN)/uv $(PYTHON_3_13)
	$(PYTHON_3_13) -m venv .venv-3.13
	$(UV_INSTALL) --python .venv-3.13/bin/python --requirements requirements-dev.txt
	touch $@

.venv-3.13/installed-$(SOURCE_FILES): .venv-3.13/requirements pyproject.toml setup.py
	$(UV_INSTALL) --python .venv-3.13/bin/python --reinstall --editable . --config-setting editable_mode=strict
	rm -f .venv-3.13/installed-*
	touch $@

# The two ends of what pyproject.toml allows. They are resolved again each time, so that a new release is noticed.
install-newest: $(PYTHON_3_13)
install-newest: RESOLUTION := highest
install-lowest: $(PYTHON_3_11)
install-lowest: RESOLUTION := lowest-direct

install-newest install-lowest: install-%: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $< .venv-$*
	$(BIN)/uv pip install --quiet --python .venv-$*/bin/python --exact --upgrade --resolution $(RESOLUTION) \
		--reinstall-package shardline --editable '.[dask,dataflow,onnx,vertex,test]' --config-setting editable_mode=strict

# The CUDA libraries, a download of several GB. `make demo` installs them where NVIDIA's driver has a card.
HAS_GPU := $(or $(wildcard /dev/nvidia[0-9]*),$(shell nvidia-smi -L 2>/dev/null | grep '^GPU '))
install-gpu: install .venv/requirements-gpu

.venv/requirements-gpu: docker/requirements-gpu.txt | $(BIN)/uv
	@echo "Installing the CUDA libraries, which takes some minutes."
	$(UV_INSTALL) --python $(BIN)/python --requirements $<
	touch $@

# libtpu stays out of .venv, where the Trainer would take it for a sign of a TPU.
install-tpu-compiler: .venv-tpu/installed

.venv-tpu/installed: tests/tpu/requirements.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .venv-tpu
	$(UV_INSTALL) --python .venv-tpu/bin/python --requirements $<
	touch $@

# The kernel stays out of .venv, where Beam would find IPython and import it in every run.
install-notebook: .venv-notebook/.venv/installed

# A folder of packages for each environment's Python, which the test puts on the kernel's path.
.venv-notebook/.venv/installed: | install
.venv-notebook/.venv-3.13/installed: | install-3.13
.venv-notebook/%/installed: notebooks/requirements-test.txt
	rm -rf $(@D)
	$(UV_INSTALL) --python $*/bin/python --target $(@D) --requirements $<
	touch $@

# TensorBoard alone, as it is pinned, on the Python that no other environment has.
install-tensorboard: .venv-tensorboard/installed

.venv-tensorboard/installed: requirements.txt | $(BIN)/uv
	rm -rf .venv-tensorboard
	micromamba create --yes --quiet --prefix ./.venv-tensorboard --override-channels --channel conda-forge python=3.12
	$(BIN)/uv pip install --quiet --python .venv-tensorboard/bin/python --constraints $< tensorboard
	touch $@

# The messages with which the oldest supported KFP server parses a pipeline.
install-oldest-kfp: .venv-oldest-kfp/installed

.venv-oldest-kfp/installed: tests/pipelines/cluster/requirements-oldest-kfp.txt | $(BIN)/uv
	rm -rf .venv-oldest-kfp
	$(UV_INSTALL) --python $(BIN)/python --target .venv-oldest-kfp --requirements $<
	touch $@

# PyTorch, with which tests check the ported networks. PyPI's builds for Linux bring several GB of CUDA libraries.
install-reference: .venv-reference/installed

.venv-reference/installed: tests/reference/requirements.txt | $(BIN)/uv
	rm -rf .venv-reference
	micromamba create --yes --quiet --prefix ./.venv-reference --override-channels --channel conda-forge \
		python=3.11 'pytorch=2.13.0=cpu_generic*' 'torchvision=0.28.0=cpu*'
	$(UV_INSTALL) --python .venv-reference/bin/python --requirements $<
	touch $@

# What the benchmarks compare with. `make bench` installs each when a case needs it.
# RELEASE is the last release's commit: change it after each release.
RELEASE := 05cbbb1
install-release: .venv-release/installed-$(RELEASE)

.venv-release/installed-$(RELEASE): | $(BIN)/uv
	rm -rf .venv-release
	$(PYTHON) -m venv --without-pip .venv-release
	git archive --prefix=source/ --output=.venv-release/source.tar $(RELEASE)
	tar --extract --file=.venv-release/source.tar --directory=.venv-release
	$(UV_INSTALL) --python .venv-release/bin/python --compile-bytecode \
		--requirements .venv-release/source/requirements.txt .venv-release/source
	touch $@

# The peers are timed, so they get the PyTorch that is built with MKL, as PyPI's is.
install-peers: .venv-peers/installed

.venv-peers/installed: benchmarks/peers/requirements.txt tests/reference/requirements.txt | $(BIN)/uv
	rm -rf .venv-peers
	micromamba create --yes --quiet --prefix ./.venv-peers --override-channels --channel conda-forge \
		python=3.11 'pytorch=2.13.0=cpu_mkl*' 'torchvision=0.28.0=cpu*'
	$(UV_INSTALL) --python .venv-peers/bin/python --compile-bytecode --requirements $<
	touch $@

# PyPI's PyTorch brings its CUDA libraries.
install-peers-gpu: .venv-peers-gpu/installed

.venv-peers-gpu/installed: benchmarks/peers/requirements.txt tests/reference/requirements.txt | $(BIN)/uv
	rm -rf .venv-peers-gpu
	$(BIN)/python -m venv --without-pip .venv-peers-gpu
	$(BIN)/uv pip install --quiet --python .venv-peers-gpu/bin/python --compile-bytecode torch==2.13.0 torchvision==0.28.0
	$(UV_INSTALL) --python .venv-peers-gpu/bin/python --compile-bytecode --requirements $<
	touch $@

# TFX needs a Python of its own.
install-tfx: .venv-tfx/installed

.venv-tfx/installed: $(TFX)/requirements-test.txt $(TFX)/pyproject.toml | $(BIN)/uv
	rm -rf .venv-tfx
	micromamba create --yes --quiet --prefix ./.venv-tfx --override-channels --channel conda-forge python=3.10 pip
	$(UV_INSTALL) --python $(TFX_BIN)/python --requirements $<
	$(UV_INSTALL) --python $(TFX_BIN)/python --no-build-isolation --editable $(TFX)
	touch $@

# Kubernetes' API server and clients. It needs micromamba.
install-kubernetes:
	bash tests/integration/setup.sh kubernetes

# MinIO, the S3 server of the tests. It needs micromamba.
install-s3:
	bash tests/integration/setup.sh s3

# Chromium, in which tests open the pages. Unless it is on PATH already, it needs Debian and root.
install-browser:
	bash tests/integration/setup.sh browser

# Also Podman and a base image. It needs Debian and root.
install-integration: install-kubernetes install-s3
	bash tests/integration/setup.sh containers

demo: install $(if $(HAS_GPU),install-gpu)
	$(BIN)/shardline demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file $(TFX)/pyproject.toml
	$(BIN)/lint-imports

# The quick suite, which needs nothing but Python.
test: install
	$(PYTEST) $(QUICK_SUITE)

# Every check. TFX's tests come last, so that they find the container image built.
test-all: install install-notebook install-reference install-browser install-tfx install-integration
	$(MAKE) --keep-going lint test-shardline test-3.13 test-newest test-lowest test-tfx

# `test`, `test-heavy` and `test-integration` in one session, which leaves no core idle between them.
test-shardline: install install-oldest-kfp install-tensorboard install-notebook install-reference install-browser install-integration
	$(PYTEST) --durations=25

test-heavy: install install-oldest-kfp install-tensorboard install-notebook install-reference install-browser install-s3
	$(PYTEST) -m heavy --ignore tests/integration

# The notebook and TensorBoard with the pinned versions on Python 3.13, as in Colab.
test-3.13: install-3.13 .venv-notebook/.venv-3.13/installed install-tensorboard
	.venv-3.13/bin/pytest $(IN_PARALLEL) tests/test_notebook.py tests/test_tensorboard.py

test-newest test-lowest: test-%: install-%
	.venv-$*/bin/pytest $(IN_PARALLEL) $(QUICK_SUITE)

test-integration: install install-integration
	$(PYTEST) tests/integration

test-manifests: install install-kubernetes
	$(BIN)/pytest tests/integration/test_manifests.py

test-tfx: install install-tfx install-integration
	$(TFX_BIN)/pytest $(TFX)/tests

# Not in `test-all`: the compiler takes minutes over each step.
test-tpu-compile: install install-tpu-compiler
	$(BIN)/pytest tests/tpu

docs: install
	$(BIN)/python docs/write_reference.py

fuzz: install
	$(BIN)/python tests/fuzzing/fuzz_readers.py

bench: install
	$(BIN)/python -m benchmarks $(if $(CASES),--cases $(CASES))

# After `make install-gpu`. It is no prerequisite, so that a machine without a card is refused before that download.
bench-gpu: install
	$(BIN)/python -m benchmarks --gpu $(if $(CASES),--cases $(CASES))
