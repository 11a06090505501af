PYTHON ?= python3
BIN = .venv/bin
KERNELS = $(wildcard cython_ext/*) setup.py

.PHONY: demo test lint bench clean

demo: .venv/installed
	$(BIN)/gmcrf train examples/sample/train.txt -o build/demo.crf
	$(BIN)/gmcrf tag build/demo.crf examples/sample/test.txt --confidence > build/demo.txt
	head -n 12 build/demo.txt
	$(BIN)/gmcrf eval build/demo.crf examples/sample/test.txt

test: .venv/tools .venv/installed
	$(BIN)/python -m pytest -q

lint: .venv/tools .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint cython_ext/*.pyx cython_ext/*.pxd
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/tools .venv/installed
	$(BIN)/python benchmarks/chains.py

clean:
	rm -rf .venv build *.egg-info gmcrf/_kernels/*.so

.venv/builder: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q --group build
	touch $@

.venv/tools: .venv/builder
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q --group dev
	touch $@

.venv/installed: .venv/builder $(KERNELS)
	@echo "Compiling the kernels; this takes a few minutes."
	$(BIN)/pip install -q --no-build-isolation -e .
	$(BIN)/python -m compileall -q gmcrf
	touch $@
