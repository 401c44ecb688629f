PYTHON ?= python3
BIN := .venv/bin
INSTALL := PYTHONWARNINGS="ignore:Editable installation" $(BIN)/python -m pip install --quiet --constraint constraints.txt
PROGRAMS := $(CURDIR)/.venv

.PHONY: demo test test-integration lint docs peers

demo: .venv/installed
	$(BIN)/smartai demo

# The tests' models are too small to gain from threads, so each core gets a process instead.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

test-integration: .venv/installed-integration
	TEST_PROGRAMS=$(PROGRAMS) PYTHONPATH=$(PROGRAMS)/spacy-model $(BIN)/python -m pytest -m integration

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m scripts.write_reference

# medspaCy needs an old NumPy and replaces the quickumls package, so it has an environment of its own.
peers: .venv/installed-integration
	$(PYTHON) -m venv .venv-medspacy
	.venv-medspacy/bin/python -m pip install --quiet medspacy==1.3.1

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	$(INSTALL) --editable ".[service]"
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable ".[dev,llm-server,vectors,xgboost]"
	touch $@

.venv/installed-integration: .venv/installed-dev scripts/install-test-programs
	$(INSTALL) --editable ".[quickumls,sql,spark,transformers]" gguf playwright
	scripts/install-test-programs $(PROGRAMS)
	touch $@
