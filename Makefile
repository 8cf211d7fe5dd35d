PYTHON ?= python3
# cpu or gpu. The two cannot share an environment: delete .venv to change it.
RUNTIME ?= cpu

# Libraries are compiled as they are first imported, which is faster than compiling them all.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet
PINS := --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

# PyPI's PyTorch for Linux brings gigabytes of CUDA. Where no index has a CPU build, that one follows.
ifeq ($(shell uname -s)-$(RUNTIME),Linux-cpu)
CPU_TORCH = $(1)/bin/pip install --quiet --no-deps --no-compile --retries 0 $(TORCH)+cpu \
	--extra-index-url https://download.pytorch.org/whl/cpu || echo "Taking PyPI's PyTorch."
endif

.PHONY: again demo stand-in test-clients test test-engine test-full test-gpu-wheel test-optimum test-lowest tiny-bundle lint

demo: .venv/.demo
	$(BIN)/clozeguard detect "a stunning piece of visual poetry" "a stunwning piece of visual poetry"

# A server in place of a hosted moderation service. TEXTS names a file of your own posts.
BUNDLE ?= stand-in-bundle
stand-in: .venv/.demo $(BUNDLE)/calibrations
	$(BIN)/clozeguard serve --bundle $(BUNDLE) $(FLAGS)

$(BUNDLE)/calibrations: $(if $(TEXTS),again) | .venv/.demo
ifdef TEXTS
	$(BIN)/clozeguard protect unitary/toxic-bert --edge --block toxic --texts "$(TEXTS)" -o $(BUNDLE)
else
	$(BIN)/clozeguard export unitary/toxic-bert --edge -o $(BUNDLE)
	$(BIN)/clozeguard calibrate --bundle $(BUNDLE) --block toxic --installed
endif

# Most tests expect the CPU's own bits, so with the GPU runtime only the GPU's are run.
TESTS_cpu := not (slow or clients or gpu_wheel or optimum)
TESTS_gpu := gpu

test: .venv/.dev
	$(PYTEST) $(if $(filter gpu,$(RUNTIME)),--numprocesses 0,--core-each) -m "$(TESTS_$(RUNTIME))"

# The quick loop, with no PyTorch.
test-engine: .venv-engine/.installed
	OMP_NUM_THREADS=1 .venv-engine/bin/pytest --numprocesses 2 --core-each tests/engine -m "not (slow or clients or lengthy)"

tiny-bundle: .venv/.dev
	PYTHONPATH=tests $(BIN)/python tests/tiny_bundles.py

test-full: .venv/.dev .venv-gpu/.installed .venv-optimum/.installed .venv-clients/.installed test-lowest
	$(PYTEST)

test-gpu-wheel: .venv/.dev .venv-gpu/.installed
	$(PYTEST) -m gpu_wheel

test-optimum: .venv/.dev .venv-optimum/.installed
	$(PYTEST) -m optimum

test-clients: .venv/.dev .venv-clients/.installed
	$(PYTEST) -m clients

test-lowest: .venv-lowest/.installed
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest --numprocesses 2 --core-each -m "$(TESTS_cpu)"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.base: constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PINS) uv
	$(call CPU_TORCH,.venv)
	touch $@

.venv/.demo: .venv/.base pyproject.toml
	$(INSTALL) --python .venv $(PINS) --editable '.[$(RUNTIME),export,serve]'
	touch $@

.venv/.dev: .venv/.base pyproject.toml
	$(INSTALL) --python .venv $(PINS) --editable '.[$(RUNTIME),dev]'
	touch $@

.venv-engine/.installed: constraints.txt pyproject.toml
	$(PYTHON) -m venv .venv-engine
	.venv-engine/bin/pip install --quiet $(PINS) uv
	.venv-engine/bin/uv pip install --quiet --python .venv-engine $(PINS) \
		--editable '.[cpu,files,languages,serve]' httpx2 hypothesis openai psutil pytest pytest-xdist
	touch $@

# Without NVIDIA's libraries: the tests bring their own.
.venv-gpu/.installed: .venv/.base pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	$(INSTALL) --python .venv-gpu $(PINS) --editable . onnxruntime-gpu cuda-bindings
	touch $@

# They are large, and pin versions of their own.
.venv-clients/.installed: .venv/.base
	$(PYTHON) -m venv .venv-clients
	$(INSTALL) --python .venv-clients fastapi google-api-python-client litellm openai-guardrails
	touch $@

# Optimum's exporter needs transformers 4.
.venv-optimum/.installed: .venv/.base
	$(PYTHON) -m venv .venv-optimum
	$(call CPU_TORCH,.venv-optimum)
	$(INSTALL) --python .venv-optimum $(TORCH) onnxruntime==1.32.0 optimum-onnx==0.1.0
	touch $@

# The oldest version that pyproject.toml allows of each dependency.
.venv-lowest/.installed: .venv/.base pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	$(call CPU_TORCH,.venv-lowest)
	$(INSTALL) --python .venv-lowest --resolution lowest-direct --editable '.[cpu,bench,files,serve]'
	$(INSTALL) --python .venv-lowest httpx2 hypothesis openai psutil pytest pytest-xdist
	touch $@
