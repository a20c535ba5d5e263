PYTHON ?= python3
BIN := .venv/bin
SOURCE := api cli tools pipelines components training evaluation dataset store vision core
TFX := pipelines/tfx
TFX_BIN := .venv-tfx/bin
SOURCE_FILES := $(shell find $(SOURCE) -type f -not -path '*/__pycache__/*' -not -path '$(TFX)/*' | sort | cksum | cut -d' ' -f1)
# A strict editable install links each file, so it is made again whenever one is added or removed.
INSTALLED := .venv/installed-$(SOURCE_FILES)

.PHONY: install install-notebook install-tfx demo test test-heavy test-integration test-tfx lint docs bench

install: $(INSTALLED)

.venv/requirements: requirements.txt requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps -r requirements.txt -r requirements-dev.txt
	touch $@

$(INSTALLED): .venv/requirements pyproject.toml
	$(BIN)/python -m pip install --quiet --no-deps --editable . --config-settings editable_mode=strict
	rm -f .venv/installed-*
	touch $@

# The kernel stays out of .venv, where Beam would find IPython and import it in every run.
install-notebook: .venv-notebook/installed

.venv-notebook/installed: notebooks/requirements-test.txt
	$(PYTHON) -m venv .venv-notebook
	.venv-notebook/bin/python -m pip install --quiet --no-deps --no-compile -r $<
	touch $@

# TFX needs a Python of its own. uv installs the pinned list several times faster than pip.
install-tfx: .venv-tfx/installed

.venv-tfx/installed: $(TFX)/requirements-test.txt $(TFX)/pyproject.toml
	rm -rf .venv-tfx
	micromamba create --yes --quiet --prefix ./.venv-tfx --override-channels --channel conda-forge python=3.10 pip
	$(TFX_BIN)/python -m pip install --quiet --root-user-action=ignore uv==0.13.15
	$(TFX_BIN)/python -m uv pip install --quiet --no-deps --requirements $<
	$(TFX_BIN)/python -m uv pip install --quiet --no-deps --no-build-isolation --editable $(TFX)
	touch $@

demo: install
	$(BIN)/shardline demo

test: install
	$(BIN)/pytest -m "not heavy" --ignore tests/integration

test-heavy: install install-notebook
	$(BIN)/pytest -m heavy --ignore tests/integration

test-integration: install
	bash tests/integration/setup.sh
	$(BIN)/pytest tests/integration

test-tfx: install install-tfx
	bash tests/integration/setup.sh
	$(TFX_BIN)/pytest $(TFX)/tests

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file $(TFX)/pyproject.toml
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/write_settings.py

bench: install
	$(BIN)/python -m benchmarks $(if $(CASES),--cases $(CASES))
