PYTHON ?= python3
BIN := .venv/bin
SOURCE := cli pipelines components vision core
SOURCE_FILES := $(shell find $(SOURCE) -type f -not -path '*/__pycache__/*' | sort | cksum | cut -d' ' -f1)
# A strict editable install links each file, so it is made again whenever one is added or removed.
INSTALLED := .venv/installed-$(SOURCE_FILES)

.PHONY: install demo test test-heavy test-integration lint docs bench

install: $(INSTALLED)

.venv/requirements: requirements.txt requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps -r requirements.txt -r requirements-dev.txt
	touch $@

$(INSTALLED): .venv/requirements pyproject.toml
	$(BIN)/python -m pip install --quiet --no-deps --editable . --config-settings editable_mode=strict
	rm -f .venv/installed-*
	touch $@

demo: install
	$(BIN)/shardline demo

test: install
	$(BIN)/pytest -m "not heavy" --ignore tests/integration

test-heavy: install
	$(BIN)/pytest -m heavy --ignore tests/integration

test-integration: install
	bash tests/integration/setup.sh
	$(BIN)/pytest tests/integration

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/write_settings.py

bench: install
	$(BIN)/python -m benchmarks $(if $(CASES),--cases $(CASES))
