PYTHON ?= python3
BIN = .venv/bin
GENERAL_MODEL ?= gmcrf/tasks/feeds/general.crf
KERNELS = $(wildcard cython_ext/*/*) setup.py
PACKAGE = $(shell find gmcrf -name '*.py' -o -name '*.pyi' -o -name '*.crf')
SITE = $$($(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
BENCHMARKS = sweep.py chains.py stand_ins.py "trainers.py speed" many_labels.py entities.py structures.py pages.py roles.py \
	"feeds.py speed" layer.py charts.py scale.py parsing.py segments.py learning.py \
	building.py graph_learning.py column_formats.py span_formats.py frames.py encoders.py \
	"bilstm.py --step ner-vectors ner" $(if $(GMCRF_PEER_PYTHON),loopy.py exact.py)
ENGINE_TESTS = tests/kernels tests/engines tests/structures tests/features tests/potentials tests/training tests/model tests/io tests/data \
	tests/nn/test_chain.py tests/nn/test_charts.py
LEAST_TESTS = tests/io tests/data tests/tasks tests/test_display.py tests/engines/test_networks.py \
	tests/features/test_xpath.py tests/cli/test_train.py tests/cli/test_feed.py tests/model/test_cluster.py \
	tests/model/test_fitting.py tests/model/test_foreign.py tests/model/test_prediction.py
PYTEST = -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --max-worker-restart 0

.PHONY: demo test test-least lint docs bench general-model wheel check-wheel check-installs sanitize clean

demo: .venv/installed
	$(BIN)/gmcrf train examples/sample/train.txt -o build/demo.crf
	$(BIN)/gmcrf tag build/demo.crf examples/sample/test.txt --confidence > build/demo.txt
	head -n 12 build/demo.txt
	$(BIN)/gmcrf eval build/demo.crf examples/sample/test.txt

test: .venv/tools .venv/installed
	$(BIN)/python $(PYTEST)

# Old libraries set off warnings in the newer ones that they depend on.
test-least: build/least/installed .venv/installed
	env -u GMCRF_DATA PYTHONPATH="$(CURDIR)" build/least/bin/python $(PYTEST) \
		-W ignore::DeprecationWarning $(LEAST_TESTS)

lint: .venv/tools .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint cython_ext/*/*.pyx cython_ext/*/*.pxd
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/tools
	$(BIN)/mkdocs build --strict

bench: .venv/tools .venv/installed
	@for script in $(BENCHMARKS); do echo; echo "## $$script"; $(BIN)/python benchmarks/$$script || exit; done

general-model: .venv/installed
	$(if $(GMCRF_DATA),,$(error Set GMCRF_DATA to the folder of corpora))
	$(BIN)/python -m tools.feeds.build_general $(GENERAL_MODEL) $(sort $(wildcard $(GMCRF_DATA)/web/feeds/*/train))

wheel: build/wheel

check-wheel: build/wheel
	PYTHON=$(PYTHON) .ci/check-install dist/*.whl

# Each of these compiles the kernels again, with the Python that PYTHON names.
check-installs: build/wheel
	PYTHON=$(PYTHON) .ci/check-install dist/*.tar.gz
	PYTHON=$(PYTHON) .ci/check-install git+file://$(CURDIR)

# The C++ library is preloaded too, or AddressSanitizer cannot find the function that throws.
sanitize: .venv/tools .venv/installed
	GMCRF_CHECKED=1 $(BIN)/python setup.py -q build --build-base build/checked --build-lib build/checked/lib
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc PYTHONPATH=build/checked/lib \
	$(BIN)/python -P $(PYTEST) -o pythonpath="build/checked/lib ." --capture sys \
		-o timeout=1500 -o faulthandler_timeout=1800 $(ENGINE_TESTS)

clean:
	rm -rf .venv build dist *.egg-info gmcrf/_kernels/*.so

.venv/builder: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q --group build
	touch $@

.venv/tools: .venv/builder
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q --group dev
	touch $@

build/least/installed: .venv/builder
	$(PYTHON) -m venv --clear --without-pip build/least
	$(BIN)/python .ci/least-versions.py > build/least/requirements.txt
	$(BIN)/pip --python build/least install -q --no-compile -r build/least/requirements.txt --group test
	touch $@

# The sdist, and from that the wheel.
build/wheel: .venv/builder $(KERNELS) $(PACKAGE)
	@echo "Compiling the kernels; this takes a few minutes."
	rm -rf dist && mkdir -p build
	$(BIN)/python -m build --no-isolation > build/log.txt 2>&1 || (tail -n 40 build/log.txt; false)
	touch $@

# The wheel's kernels and command, with this folder's Python. So one compilation serves both.
.venv/installed: .venv/builder $(KERNELS)
	@$(MAKE) --no-print-directory build/wheel
	rm -f gmcrf/_kernels/*.so
	$(BIN)/pip install -q dist/*.whl
	$(BIN)/pip install -q --force-reinstall --no-deps --no-compile dist/*.whl
	cp "$(SITE)"/gmcrf/_kernels/*.so gmcrf/_kernels/
	rm -r "$(SITE)/gmcrf" && echo "$(CURDIR)" > "$(SITE)/gmcrf.pth"
	$(BIN)/python -m compileall -q gmcrf
	touch $@
