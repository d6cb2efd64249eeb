VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
# The newest Python that MONAI Deploy supports. It gets an environment of its own, in .venv/deploy.
DEPLOY_PYTHON ?= python3.13
BIN := .venv/bin

.PHONY: demo test test-integration lint deploy-install label-install benchmark-install

demo: .venv/installed
	$(BIN)/sonobundle demo

# One thread for each worker: the tests' networks are too small to gain from more.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --ignore=tests/integration

# Installs, MONAI Deploy, MONAI Label and the DICOM validator, for real. Needs Linux, and dciodvfy from Debian's dicom3tools.
test-integration: deploy-install label-install
	@command -v dciodvfy >/dev/null || { echo "dciodvfy is missing. Install the package dicom3tools."; exit 1; }
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile tests/integration

# mypy and import-linter need the package as it is once installed, with the top-level folders inside it.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint
	cp -R src/sonobundle build/lint/
	cp -R bundles custom_nets deploy transforms build/lint/sonobundle/
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p sonobundle
	cd build/lint && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

deploy-install: .venv/deploy-installed

label-install: .venv/label-installed

benchmark-install: .venv/installed
	$(BIN)/pip install --quiet --editable ".[benchmark]"

.venv/installed: pyproject.toml .python-version
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is missing. Install it, or name it with PYTHON=PATH."; exit 1; }
	[ "$$($(BIN)/python --version 2>&1)" = "$$($(PYTHON) --version)" ] || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --editable ".[dev]"
	touch $@

.venv/deploy-installed: deploy/app/requirements.txt | .venv/installed
	$(DEPLOY_PYTHON) -m venv --clear .venv/deploy
	.venv/deploy/bin/pip install --requirement $<
	touch $@

# MONAI Label's own requirements would take numpy and pydicom back to versions that we cannot use.
.venv/label-installed: deploy/label/requirements.txt deploy/label/requirements-no-deps.txt .venv/installed
	$(BIN)/pip install --requirement deploy/label/requirements.txt
	$(BIN)/pip install --no-deps --requirement deploy/label/requirements-no-deps.txt
	touch $@
