PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup test lint demo gpu

setup: .venv/installed

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

# mim and mmengine look for a package in site-packages, where an editable install has only a
# pointer. The link puts the checkout there.
.venv/installed: .venv/pyvenv.cfg requirements.txt setup.cfg
	$(BIN)/pip install -r requirements.txt -e .
	ln -sfn "$(CURDIR)/mmsrdet" "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/mmsrdet"
	touch $@

test: setup
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

gpu: setup
	@$(BIN)/python -c 'import sys; from mmsrdet.engine.device import default_device; \
		sys.exit(0 if default_device() == "cuda" else "No GPU that torch can use: no CUDA test or timing was run.")'
	$(BIN)/pytest tests/engine/test_devices.py -k cuda
	.ci/timings

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

demo: setup
	$(BIN)/python tools/demo.py
