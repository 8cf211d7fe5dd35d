PYTHON ?= python3
# cpu or gpu. The two cannot share an environment: delete .venv to change it.
RUNTIME ?= cpu

BIN := .venv/bin
INSTALLED := .venv/.installed
GPU_WHEEL_INSTALLED := .venv-gpu/.installed
OPTIMUM_INSTALLED := .venv-optimum/.installed

.PHONY: demo test test-gpu-wheel test-optimum lint

demo: $(INSTALLED)
	$(BIN)/clozeguard detect "a stunning piece of visual poetry" "a stunwning piece of visual poetry"

# A file's tests share slow fixtures, so they stay in one process.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not gpu_wheel and not optimum"

test-gpu-wheel: $(INSTALLED) $(GPU_WHEEL_INSTALLED)
	$(BIN)/pytest -m gpu_wheel

test-optimum: $(INSTALLED) $(OPTIMUM_INSTALLED)
	$(BIN)/pytest -m optimum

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

# Optimum's exporter needs transformers 4.
$(OPTIMUM_INSTALLED):
	$(PYTHON) -m venv .venv-optimum
	.venv-optimum/bin/pip install torch==2.13.0 onnxruntime==1.32.0 optimum-onnx==0.1.0
	touch $@
