# The environment lives in .venv/. It is built by micromamba, mamba or conda if one is on the PATH, else by uv.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
VENV := $(CURDIR)/.venv
BIN := .venv/bin
UV := .tools/bin/uv
STUDY ?= demo

.PHONY: run test test-pretrained lint lab env notebooks lock

run: env
	$(BIN)/earmark run "$(STUDY)"

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# Installs torch and transformers, which take several GB.
test-pretrained: env
	$(BIN)/python -m ensurepip --default-pip >/dev/null
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[pretrained]"
	$(BIN)/pytest tests/features/test_pretrained.py

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lab: env
	PATH="$(VENV)/bin:$$PATH" $(BIN)/jupyter lab

# Store the demo's outputs in notebooks/.
notebooks: env
	$(BIN)/earmark run demo
	$(BIN)/python tests/store_outputs.py outputs/demo
	$(BIN)/pytest --quiet tests/test_notebooks.py -k stored

lock: $(UV)
	$(UV) pip compile pyproject.toml --extra dev --universal --python-version 3.13 --no-header --no-annotate \
		--output-file requirements.lock

env: .venv/built

ifneq ($(CONDA),)
.venv/built: environment.yml requirements.lock pyproject.toml
	test -x $(BIN)/python || "$(CONDA)" env create --yes --prefix "$(VENV)" --file environment.yml
	$(BIN)/python -m ensurepip --default-pip >/dev/null
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/earmark compile
	touch $@
else
.venv/built: requirements.lock pyproject.toml | $(UV)
	test -x $(BIN)/python || $(UV) venv --python 3.13 .venv
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	$(BIN)/earmark compile
	touch $@
endif

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
