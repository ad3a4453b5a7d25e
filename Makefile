PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# `make setup TORCH=cpu` takes PyTorch's build without CUDA, which saves gigabytes on Linux. uv knows where it is kept.
PIP := $(BIN)/python -m pip install --disable-pip-version-check
ifdef TORCH
INSTALL := $(PIP) uv && $(BIN)/uv pip install --python $(BIN)/python --torch-backend $(TORCH)
else
INSTALL := $(PIP)
endif

.PHONY: setup run test lint

setup: $(READY)

$(READY): requirements.txt requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Shredder needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) -r requirements-dev.txt -e .
	touch $@

run: $(READY)
	$(BIN)/shredder app

test: $(READY)
	$(BIN)/python -m pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
