PYTHON ?= python3
# cpu or gpu. The two cannot share an environment: delete .venv to change it.
RUNTIME ?= cpu

BIN := .venv/bin
INSTALLED := .venv/.installed
GPU_WHEEL_INSTALLED := .venv-gpu/.installed

.PHONY: demo test test-gpu-wheel lint

demo: $(INSTALLED)
	$(BIN)/clozeguard detect "a stunning piece of visual poetry" "a stunwning piece of visual poetry"

test: $(INSTALLED)
	$(BIN)/pytest -m "not gpu_wheel"

test-gpu-wheel: $(INSTALLED) $(GPU_WHEEL_INSTALLED)
	$(BIN)/pytest -m gpu_wheel

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[$(RUNTIME),dev]'
	touch $@

# Without NVIDIA's libraries: the tests bring their own.
$(GPU_WHEEL_INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install --constraint constraints.txt --editable . onnxruntime-gpu cuda-bindings
	touch $@
