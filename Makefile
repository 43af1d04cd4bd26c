# `make demo` and `make test` do their own set-up. docs/development.md describes every target.

PYTHON ?= python3
ifeq ($(PYTHON),python3)
VENV ?= .venv
else
VENV ?= .venv-$(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2] + sys.abiflags)')
endif
TESTS ?=
REQUIREMENTS ?= test
BENCHMARKS ?=
VERSIONS ?=
VERSION ?= 3.13

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# With this set, every program that a test or benchmark starts would compile nvtxauto again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-windows gpu-check build windows lint benchmark tools dist dist-windows clean

demo: build
	$(BIN)/nvtxauto -o build/demo.sqlite --force examples/train.py

test: build $(VENV)/.has-$(REQUIREMENTS)
	$(BIN)/python -m pytest $(TESTS)

test-windows: windows
	PYTHON=$(BIN)/python tests/windows/build $(VERSION)
	tools/windows python $(VERSION) -m pytest $(TESTS)

# Installs nothing: it uses the Python that has PyTorch, and builds for that only if it must.
gpu-check:
	$(PYTHON) -c 'import nvtxauto._native._hook' 2>/dev/null || $(PYTHON) setup.py --quiet build_ext --inplace
	PYTHONPATH=$(CURDIR) $(PYTHON) tests/gpu/check.py

build: $(VENV)/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

# A conda Python for Windows that imports the checkout. Wine shows Linux's files as drive Z.
windows: $(VENV)/.has-build
	PYTHON=$(BIN)/python tools/windows environment $(VERSION)
	PYTHON=$(BIN)/python tools/windows build $(VERSION)
	echo "Z:$(CURDIR)" >build/windows-$(VERSION)/Lib/site-packages/checkout.pth

lint: $(VENV)/.has-build $(VENV)/.has-lint
	tools/install linters windows windows-3.13
	PYTHON=$(BIN)/python tools/lint

benchmark: build $(VENV)/.has-test
	$(BIN)/python -m benchmarks $(BENCHMARKS)

tools:
	tools/install test-tools

dist: $(VENV)/.has-dist
	PYTHON=$(BIN)/python tools/dist linux $(VERSIONS)

dist-windows: $(VENV)/.has-build $(VENV)/.has-dist
	PYTHON=$(BIN)/python tools/dist windows $(VERSIONS)

clean:
	rm -rf build dist $(addprefix nvtxauto/_native/*.,so pyd dll) nvtxauto.egg-info $(VENV)

$(BIN)/pip:
	PYTHON=$(PYTHON) tools/install compiler
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: requirements/%.txt | $(BIN)/pip
	$(INSTALL) -r $<
	@touch $@

$(VENV)/.has-test: requirements/test-hook.txt
$(VENV)/.has-test $(VENV)/.has-test-hook: requirements/pytest.txt

# Without isolation, this and `make build` share object files. The compat mode is a plain entry in
# sys.path, where the default is an import hook that would run in every traced program.
$(VENV)/.installed: setup.cfg $(VENV)/.has-build
	$(INSTALL) --no-build-isolation --config-settings editable_mode=compat --editable .
	@touch $@
