PYTHON ?= python3
# DVC runs the stages with the first Python on the path.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
# Packages are compiled as they are first imported, and not all at once by pip.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
# Two test processes of one thread each.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder
EXTRAS := dev,atari,mujoco,onnx,popgym,postgres,ray,render,serve,tensorboard
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint requirements.lock

.PHONY: run test test-slow test-all lint fresh lock

run: .venv/installed
	$(BIN)/dvc repro

test: lint fresh
	$(PYTEST) -m "not slow"

test-slow: .venv/extras
	$(PYTEST) -m slow

test-all: lint fresh
	$(PYTEST)

lint: .venv/extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The exit status alone does not say whether anything would run.
fresh: .venv/installed
	@$(BIN)/dvc repro --dry --allow-missing | grep -q "up to date" || \
		{ echo "dvc.lock does not match the code or params.yaml. Run 'make run' and commit."; exit 1; }

.venv/installed: requirements.lock pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/extras: .venv/installed
	$(INSTALL) --editable ".[$(EXTRAS)]"
	touch $@

# Pins what is installed, less torch's GPU libraries, which differ from one platform to the next.
lock:
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]"
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -Ev '^(nvidia|cuda|triton)' > requirements.lock
