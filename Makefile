# Every target does the set-up that it needs.

BIN := $(CURDIR)/.venv/bin
PYTHON := $(BIN)/python
PIP := $(PYTHON) -m pip install --quiet --root-user-action=ignore
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)
PYTEST_JOBS ?= 2

.PHONY: build wheel tests-built demo demo-reshard demo-explain demo-dask demo-native test test-gpu test-gpu-sanitizers test-sanitizers bench bench-predict lint format clean

$(PYTHON):
	cmake/make_venv.sh .venv
	$(PIP) "pip>=25.1"

# One stamp for each dependency group of pyproject.toml.
.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml | $(PYTHON)
	$(PIP) --group $*
	touch $@

build: .venv/has-build
	@echo "Building Shardwood. The first build takes a few minutes."
	$(PIP) --no-build-isolation --editable . -Cbuild-dir=build -Cbuild.targets=shardwood

# The wheel is built from the source distribution, and then given its own copy of libgomp.
wheel: export CUDAARCHS ?= 75-real;80-real;86-real;90-real;100-real;120
wheel: .venv/has-wheel
	rm -rf build-wheel
	$(PYTHON) -m build --outdir build-wheel
	auditwheel repair --exclude 'libxgboost.so*' --wheel-dir dist build-wheel/*.whl
	cp build-wheel/*.tar.gz dist

tests-built: build .venv/has-demo .venv/has-test
	cmake -S . -B build -DSHARDWOOD_TESTS=ON --log-level=WARNING
	cmake --build build

demo: build .venv/has-demo
	$(PYTHON) demo/train.py $(if $(DATA),--data "$(DATA)") $(if $(LABEL),--label "$(LABEL)")

demo-reshard: build .venv/has-demo
	$(PYTHON) demo/reshard.py

demo-explain: build .venv/has-demo
	$(PYTHON) demo/explain.py

demo-dask: build .venv/has-demo .venv/has-test
	$(PYTHON) demo/cluster.py

demo-native: build
	cmake --install build --prefix build/prefix
	PATH="$$PATH:/sbin" ldconfig -n .venv/lib/*/site-packages/xgboost/lib
	cmake -S demo/native -B build/native -G Ninja -DCMAKE_PREFIX_PATH=$(CURDIR)/build/prefix
	cmake --build build/native
	build/native/train_c
	build/native/train_cc

test: tests-built demo-native
	ctest --test-dir build --output-on-failure
	$(PYTHON) -m pytest -q --numprocesses=$(PYTEST_JOBS)

test-gpu: export SHARDWOOD_TEST_REQUIRE_GPU = 1
test-gpu: test

# The engine's tests launch every kernel on small data.
test-gpu-sanitizers: export SHARDWOOD_TEST_REQUIRE_GPU = 1
test-gpu-sanitizers: tests-built
	compute-sanitizer --tool memcheck --error-exitcode 1 build/tests/engine_tests \
	  --gtest_filter='*Gpu2:*Marked*Gpu1-*Fault*' --gtest_brief=1
	compute-sanitizer --tool racecheck --error-exitcode 1 build/tests/engine_tests \
	  --gtest_filter='*Gpu1-*Fault*' --gtest_brief=1

test-sanitizers: sanitize-address sanitize-thread
sanitize-address: SANITIZERS = address,undefined
sanitize-thread: SANITIZERS = thread
sanitize-%: .venv/has-build
	cmake -S . -B build-$* -G Ninja -DCMAKE_BUILD_TYPE=None -DSHARDWOOD_CUDA=OFF \
	  -DSHARDWOOD_TESTS=ON -DSHARDWOOD_SANITIZE=$(SANITIZERS) --log-level=WARNING
	cmake --build build-$*
	ctest --test-dir build-$* --output-on-failure

# The baseline, XGBoost with CUDA, cannot share a process with the plugin's host.
STOCK := $(CURDIR)/.venv/stock
$(STOCK): | $(PYTHON)
	$(PIP) --no-deps --target $@ xgboost==3.4.1

bench: build .venv/has-demo .venv/has-bench $(STOCK)
	$(PYTHON) bench/run.py --stock-pythonpath $(STOCK) --json build/bench.json $(BENCH)
	$(PYTHON) bench/chart.py build/bench.json build/bench.png

bench-predict: build .venv/has-demo .venv/has-bench $(STOCK)
	$(PYTHON) bench/predict.py --stock-pythonpath $(STOCK) $(BENCH)

SOURCES = $(shell find include plugin tests -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')
DEMO_SOURCES = demo/native/train.c demo/native/train.cc

# clang-tidy reads the build without CUDA, which holds every source but the *_gpu.cu files.
lint: .venv/has-build .venv/has-demo .venv/has-test .venv/has-lint
	clang-format --dry-run --Werror $(SOURCES) $(DEMO_SOURCES)
	ruff check
	ruff format --check
	mypy
	cmake -S . -B build-lint -G Ninja -DSHARDWOOD_CUDA=OFF -DSHARDWOOD_TESTS=ON \
	  -DPython_EXECUTABLE=$(PYTHON) --log-level=WARNING
	echo $(filter-out %.h %.cuh %_gpu.cu,$(SOURCES)) | \
	  xargs -n 1 -P $(CMAKE_BUILD_PARALLEL_LEVEL) clang-tidy --quiet -p build-lint \
	  --extra-arg=-include$(CURDIR)/cmake/tidy_prelude.h
	clang-tidy --quiet $(DEMO_SOURCES) -- -Iinclude \
	  -isystem $$(echo build-lint/xgboost/*/cpp_src/include)

format: .venv/has-lint
	clang-format -i $(SOURCES) $(DEMO_SOURCES)
	ruff check --fix-only
	ruff format

clean:
	rm -rf build build-*
