# Every target sets up what it needs. Any Python 3 installs uv, and uv provides the Python version
# named in .python-version.
PYTHON ?= python3
UV := build/uv/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --editable

.PHONY: demo test lint install-all clean

demo: .venv/.runtime
	$(BIN)/duologue demo

test: .venv/.dev
	$(BIN)/python -m pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-all: .venv/.created
	$(INSTALL) . --requirements pyproject.toml --all-extras
	$(BIN)/python -m compileall -q src
	@touch .venv/.dev .venv/.runtime

clean:
	rm -rf .venv build dist

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet --disable-pip-version-check uv

.venv/.created: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	@touch $@

.venv/.runtime: pyproject.toml .venv/.created
	$(INSTALL) . --compile-bytecode
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/.dev: pyproject.toml .venv/.created
	$(INSTALL) '.[dev]'
	$(BIN)/python -m compileall -q src
	@touch $@ .venv/.runtime
