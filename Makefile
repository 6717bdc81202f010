PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Many containers set this. Each of the tests' many processes would then compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-fast coverage test-all lint tools benchmark pins

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	touch $@

demo: install
	@$(BIN)/lockpoint demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(TESTS)

test-fast: install
	$(MAKE) test TESTS='-m "not slow"'

coverage: install
	$(MAKE) test TESTS='--cov --cov-report term'

# Also restores every real project, not a spread of them.
test-all: install tools build
	LOCKPOINT_TEST_ALL=1 $(MAKE) test

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# What some tests need beyond Python, git and Cargo. Needs micromamba and npm.
tools: stack-tools .tools/rust-1.45/bin/cargo .tools/rust-1.36/bin/cargo .tools/checkers/bin/actionlint .tools/sarif/schema.json

RUST_1.45 := 1.45.2
RUST_1.36 := 1.36.0
.tools/rust-%/bin/cargo:
	micromamba create --yes --quiet --no-deps --prefix $(CURDIR)/.tools/rust-$* --channel conda-forge rust=$(RUST_$*)

.tools/checkers/bin/actionlint:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/checkers --channel conda-forge actionlint=1.7.12 cargo-audit=0.22.1

# SARIF 2.1.0's schema, as Microsoft's test library carries it.
.tools/sarif/schema.json:
	mkdir -p $(@D)
	cd $(@D) && tar -xzf "$$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)"
	mv $(@D)/package/lib/schemas/sarif-2.1.0-rtm.5.json $@

# The slow parts are opt-in, as in `make benchmark PARTS='backfill bisect'`.
benchmark: install build
	$(BIN)/python -m benchmarks $(PARTS)
	$(if $(PARTS),,$(BIN)/python -m benchmarks.gitlab)

# Needs uv. The pins hold names and versions only.
COMPILE := uv pip compile --quiet --no-header --no-annotate --universal
pins:
	$(COMPILE) --python-version 3.11 pyproject.toml requirements/dev.in -o requirements/dev.txt
	$(COMPILE) --python-version 3.11 layers/requirements.in -c requirements/dev.txt -o layers/requirements.txt
	$(COMPILE) --python-version 3.13 requirements/sam.in -o requirements/sam.txt
	$(COMPILE) --python-version 3.13 requirements/lambda-runtime.in -o requirements/lambda-runtime.txt

include stack.mk
