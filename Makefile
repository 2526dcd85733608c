PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint install

demo: install
	$(BIN)/ranktrial -m index=standard,english search.params.title_boost=1,2

test: install
	$(BIN)/pytest -m "not slow" --numprocesses 2 --dist loadfile $(PYTEST_ARGS)

# These tests time their servers, so nothing runs beside them.
TIMED := $(addprefix tests/,clusters engine outside runner runtime services)
test-slow: install
	$(BIN)/pytest -m slow $(TIMED) $(PYTEST_ARGS)
	$(BIN)/pytest -m slow $(addprefix --ignore=,$(TIMED)) --numprocesses 2 --dist loadfile $(PYTEST_ARGS)

lint: EXTRAS = lint
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ranktrial needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	@echo "Installing ranktrial into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# uv is many times quicker, but does not read pip's settings, such as a private index.
install: $(BIN)/uv
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable '.[$(EXTRAS)]' \
		|| $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
