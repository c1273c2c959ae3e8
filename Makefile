PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests share their fixtures. Idle threads must sleep, or they starve the other worker.
# Reordering would start the book's few, long tests almost last, and leave one worker idle.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo lab html pdf book lint check test results benchmarks

demo: $(VENV)/installed
	$(BIN)/papermill notebooks/exp1_kitti.ipynb -p size small -p profile quick < /dev/null
	@$(MAKE) --no-print-directory html
	@echo "For the paper as a PDF, install Chromium and run: make pdf"

lab: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" jupyter lab notebooks/tutorial.ipynb \
		--MappingKernelManager.transport_encryption=auto $(LAB)

html: $(VENV)/installed
	$(BIN)/jupyter-book build book/ -W -q
	@echo "Open $(CURDIR)/_build/html/index.html"

pdf: html
	$(BIN)/python book/_ext/vitlib_pdf.py

book: html
	$(BIN)/python book/_ext/vitlib_pdf.py --optional

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

check: lint
	$(PYTEST) -m "not slow"

test: lint
	$(PYTEST)

results: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" VITLIB_RUNS=results sh -e results/commands.sh < /dev/null

benchmarks: $(VENV)/installed
	for name in attention backbones transfer top feed bfloat16 check own_images store; do $(BIN)/python benchmarks/$$name.py || exit; done

$(VENV)/installed: pyproject.toml
	@echo "Installing into $(VENV). PyTorch is large, so this takes some minutes."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
