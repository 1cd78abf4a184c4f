PYTHON ?= python3
BIN := .venv/bin
DEMO_READY := .venv/.demo-ready
PYTHON_READY := .venv/.ready
NODE_READY := node_modules/.ready
SIMULATED_GPU := .gpu/.ready

.PHONY: demo docs test lint test-unit test-python test-simulated-gpu test-slow test-gpu gpu-kit test-versions test-editor benchmarks vsix wheel

demo: $(DEMO_READY)
	cd examples && ../$(BIN)/profine optimize starved_cnn.py --root . --budget 120

test: lint test-python test-simulated-gpu test-editor

lint: $(PYTHON_READY) $(NODE_READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	npm run --silent typecheck
	npm run --silent lint

# Starts no script and imports no torch.
test-unit: $(PYTHON_READY)
	$(BIN)/pytest -n 2 tests/unit

test-python: $(PYTHON_READY)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow and not gpu"

# CI must not pass for lack of a compiler.
ifneq ($(CI)$(shell command -v $(CXX)),)
test-simulated-gpu: $(SIMULATED_GPU)
	.gpu/bin/python -m pytest -n 2 --dist worksteal -m "gpu and not slow"
else
test-simulated-gpu:
	@echo "Skipped the GPU tests: the simulated GPU needs a C++20 compiler, and there is no $(CXX)."
endif

test-slow: $(SIMULATED_GPU) vsix
	$(BIN)/pytest -n 2 -m "slow and not gpu"
	.gpu/bin/python -m pytest -n 2 -m "slow and gpu or any_device"
	SLOW=1 npm test --silent

# $(PYTHON) needs the package with its `dev` tools, and a CUDA build of torch.
test-gpu:
	$(PYTHON) -m pytest -m "gpu or any_device" tests/gpu tests/runs/comparison tests/runs/rules

# CHECKOUTS is a folder of public projects, for the benchmarks.
gpu-kit: $(PYTHON_READY)
	$(BIN)/python benchmarks/gpu_kit.py .gpu-kit $(if $(CHECKOUTS),--checkouts $(CHECKOUTS))

# PYTHONS lists interpreters that have torch and NumPy.
test-versions: $(PYTHON_READY)
	PROFINE_PYTHONS="$(PYTHONS)" $(BIN)/pytest -n 2 tests/runs/test_versions.py

test-editor: $(PYTHON_READY) vsix
	npm test --silent

BENCHMARKS := transformations line_accuracy compiled_lines timing_overhead trace_import large_fix mutants editor \
	verdicts gate search_on_cpu search_time start_once distributions expert_edits watch_cost data_upload

# All of them run, and those that missed their target are listed at the end.
benchmarks: $(PYTHON_READY)
	@missed=; for name in $(BENCHMARKS); do \
		echo "== $$name"; $(BIN)/python benchmarks/$$name.py || missed="$$missed $$name"; \
	done; test -z "$$missed" || { echo "Missed:$$missed"; false; }

docs: $(PYTHON_READY)
	$(BIN)/python tools/rules_page.py

vsix: $(NODE_READY) wheel
	npm run --silent package

wheel: $(PYTHON_READY)
	rm -f dist/*.whl
	$(BIN)/python -m build --wheel --no-isolation --outdir dist

$(DEMO_READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Profine needs Python 3.11 or newer: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[demo]'
	touch $@

$(PYTHON_READY): $(DEMO_READY)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(SIMULATED_GPU): $(PYTHON_READY) tests/simulated_gpu/build.py $(wildcard tests/simulated_gpu/native/*)
	CXX=$(CXX) $(BIN)/python tests/simulated_gpu/build.py .gpu
	touch $@

$(NODE_READY): package-lock.json
	npm ci --no-audit --no-fund
	touch $@
