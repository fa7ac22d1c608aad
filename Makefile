# Every target does the set-up that it needs.

BIN := $(CURDIR)/.venv/bin
PYTHON := $(BIN)/python
PIP := $(PYTHON) -m pip install --quiet --root-user-action=ignore
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)
PYTEST_JOBS ?= 2

# .venv holds the plain XGBoost 3.5. The other tested builds lie in folders of their own, and
# XGBOOST=3.4 or XGBOOST=cpu puts one of those first on Python's path. XGBOOST=newest does so with
# the newest release at the time of its first use.
XGBOOST = 3.5
PIN_3.5 := xgboost==3.5.0
PIN_3.4 := xgboost==3.4.1
PIN_cpu := xgboost-cpu==3.4.1
PIN_newest := xgboost
OTHER_XGBOOSTS := .venv/xgboost-3.4 .venv/xgboost-cpu
ifndef PIN_$(XGBOOST)
$(error XGBOOST is "$(XGBOOST)", but must be 3.5, 3.4, cpu or newest)
endif
CHOSEN_XGBOOST := $(filter %-$(XGBOOST),$(OTHER_XGBOOSTS) .venv/xgboost-newest)
RUN := $(if $(CHOSEN_XGBOOST),PYTHONPATH=$(CURDIR)/$(CHOSEN_XGBOOST) )$(PYTHON)
# C and C++ programs need an XGBoost that exports its symbols.
LINK_XGBOOST := -DXGBOOST_LIBRARY=$(CURDIR)/.venv/xgboost-cpu/xgboost/lib/libxgboost.so

# Several recipes work in the same build folder and the same .venv.
.NOTPARALLEL:
.PHONY: build wheel docs abi tests-built demo demo-reshard demo-explain demo-dask demo-spark demo-native test test-native test-python test-integrations test-spark test-ray test-gpu test-gpu-sanitizers test-sanitizers test-toolchains bench bench-jobs bench-predict lint format clean

$(PYTHON):
	rm -f build/CMakeCache.txt build-lint/CMakeCache.txt # They name files of an earlier .venv.
	cmake/make_venv.sh .venv
	$(PIP) "pip>=25.1"

# One stamp for each dependency group of pyproject.toml.
.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml | $(PYTHON)
	$(PIP) --group $*
	touch $@

# xgboost-cpu, which Shardwood 0.1 installed, has the same files as xgboost and must go first.
.venv/has-xgboost-3.5: | $(PYTHON)
	if $(PYTHON) -m pip show --quiet xgboost-cpu 2>/dev/null; then \
	  $(PYTHON) -m pip uninstall --quiet --yes --root-user-action=ignore shardwood xgboost-cpu; fi
	$(PIP) $(PIN_3.5)
	touch $@

# A wheel lacks the link libxgboost.so.3, by which a C or C++ program finds the library.
$(OTHER_XGBOOSTS) .venv/xgboost-newest: .venv/xgboost-%: | $(PYTHON)
	$(PIP) --no-deps --target $@ $(PIN_$*)
	ln -s libxgboost.so $@/xgboost/lib/libxgboost.so.3

build: .venv/has-build .venv/has-xgboost-3.5 $(CHOSEN_XGBOOST)
	@echo "Building Shardwood. The first build takes a few minutes."
	$(PIP) --no-build-isolation --editable . -Cbuild-dir=build

# The wheel is built from the source distribution, and then given its own copy of libgomp.
wheel: export CUDAARCHS ?= 75-real;80-real;86-real;90-real;100-real;120
wheel: .venv/has-wheel
	rm -rf build-wheel
	$(PYTHON) -m build --outdir build-wheel
	auditwheel repair --wheel-dir dist build-wheel/*.whl
	cp build-wheel/*.tar.gz dist

# The API reference imports shardwood.spark, which needs PySpark but no Java.
docs: build .venv/has-docs .venv/spark
	$(call run_with,spark) -m sphinx --quiet --fresh-env --fail-on-warning \
	  --doctree-dir build/doctrees docs build/site
	@echo "Open build/site/index.html."

# Records what the tested builds of XGBoost look like, in python-package/shardwood/abi/.
abi: SITE_PACKAGES = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
abi: build $(OTHER_XGBOOSTS)
	$(PYTHON) python-tests/helpers/record_abi.py $(SITE_PACKAGES) $(OTHER_XGBOOSTS)

tests-built: build .venv/xgboost-cpu
	cmake -S . -B build -DSHARDWOOD_TESTS=ON $(LINK_XGBOOST) --log-level=WARNING
	cmake --build build

demo: build .venv/has-demo
	$(RUN) demo/train.py $(if $(DATA),--data "$(DATA)") $(if $(LABEL),--label "$(LABEL)")

demo-reshard: build .venv/has-demo
	$(RUN) demo/reshard.py

demo-explain: build .venv/has-demo
	$(RUN) demo/explain.py

demo-dask: build .venv/has-demo .venv/has-test
	$(RUN) demo/cluster.py

demo-spark: build .venv/spark .venv/java
	$(call run_with,spark) demo/spark_cluster.py

demo-native: build .venv/xgboost-cpu
	cmake -S . -B build $(LINK_XGBOOST) --log-level=WARNING
	cmake --build build --target shardwood
	cmake --install build --prefix build/prefix
	cmake -S demo/native -B build/native -G Ninja -DCMAKE_PREFIX_PATH=$(CURDIR)/build/prefix \
	  $(LINK_XGBOOST)
	cmake --build build/native
	build/native/train_c
	build/native/train_cc

test: test-native test-python

test-native: tests-built demo-native
	ctest --test-dir build --output-on-failure

test-python: build .venv/has-demo .venv/has-test $(OTHER_XGBOOSTS)
	$(RUN) -m pytest -q --numprocesses=$(PYTEST_JOBS)

# These groups are large, or pin versions of their own, so each gets a folder of its own.
.venv/integrations .venv/spark .venv/ray: .venv/%: pyproject.toml | $(PYTHON)
	rm -rf $@
	$(PIP) --target $@ --group $*
run_with = PYTHONPATH=$(CURDIR)/.venv/$(1)$(addprefix :$(CURDIR)/,$(CHOSEN_XGBOOST)) $(PYTHON)

# A link to the machine's Java if Spark can use that, and otherwise conda-forge's.
demo-spark test-spark: export JAVA_HOME := $(CURDIR)/.venv/java
.venv/java: | $(PYTHON)
	rm -f $@
	@settings=$$(java -XshowSettings:properties -version 2>&1); \
	conda=$$(command -v micromamba || command -v mamba || command -v conda); \
	if echo "$$settings" | grep -Eq 'java.specification.version = (17|21)$$'; then \
	  ln -s "$$(echo "$$settings" | sed -n 's/^ *java.home = //p')" $@; \
	elif [ -n "$$conda" ]; then \
	  "$$conda" create --quiet --yes --prefix $(CURDIR)/$@ --override-channels \
	    --channel conda-forge openjdk=21; \
	else \
	  echo "Spark needs Java 17 or 21 on the PATH, or else micromamba, mamba or conda to get it." \
	    "Install one of them and run this again." >&2; exit 1; \
	fi

test-integrations: build .venv/integrations
	$(call run_with,integrations) -m pytest -q integration-tests

test-spark: build .venv/spark .venv/java
	$(call run_with,spark) -m pytest -q spark-tests

test-ray: build .venv/ray
	$(call run_with,ray) -m pytest -q ray-tests

test-gpu: export SHARDWOOD_TEST_REQUIRE_GPU = 1
test-gpu: .venv/has-gpu test

# The engine's tests launch every kernel on small data.
test-gpu-sanitizers: export SHARDWOOD_TEST_REQUIRE_GPU = 1
test-gpu-sanitizers: tests-built
	compute-sanitizer --tool memcheck --error-exitcode 1 build/tests/engine_tests \
	  --gtest_filter='*Gpu2:*Marked*Gpu1-*Fault*' --gtest_brief=1
	compute-sanitizer --tool racecheck --error-exitcode 1 build/tests/engine_tests \
	  --gtest_filter='*Gpu1-*Fault*' --gtest_brief=1

# Each stops at its first report, and passing tests print nothing, so that the log ends with it.
test-sanitizers: sanitize-address sanitize-thread
sanitize-address: SANITIZERS = address,undefined
sanitize-thread: SANITIZERS = thread
sanitize-%: .venv/has-build
	cmake -S . -B build-$* -G Ninja -DCMAKE_BUILD_TYPE=None -DSHARDWOOD_CUDA=OFF \
	  -DSHARDWOOD_TESTS=ON -DSHARDWOOD_SANITIZE=$(SANITIZERS) --log-level=WARNING
	cmake --build build-$*
	GTEST_BRIEF=1 TSAN_OPTIONS="halt_on_error=1 $$TSAN_OPTIONS" \
	  ctest --test-dir build-$* --output-on-failure

# Compiles with each of the other toolchains that this machine has. Nothing is run.
NVCC_12_4 ?= /usr/local/cuda-12.4/bin/nvcc
CXX_AARCH64 ?= aarch64-linux-gnu-g++
test-toolchains: toolchain-cuda-12.4 toolchain-aarch64
toolchain-cuda-12.4: COMPILER = $(NVCC_12_4)
toolchain-cuda-12.4: OPTIONS = -DSHARDWOOD_CUDA=ON -DCMAKE_CUDA_COMPILER=$(COMPILER)
toolchain-aarch64: COMPILER = $(CXX_AARCH64)
toolchain-aarch64: OPTIONS = -DSHARDWOOD_CUDA=OFF -DCMAKE_CXX_COMPILER=$(COMPILER) \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
toolchain-%: .venv/has-build
	if ! command -v $(COMPILER); then echo "Not compiled for $*: there is no $(COMPILER)."; else \
	  cmake -S . -B build-$* -G Ninja -DCMAKE_BUILD_TYPE=None -DSHARDWOOD_PYTHON=ON $(OPTIONS) \
	    -DPython_EXECUTABLE=$(PYTHON) --log-level=WARNING && \
	  cmake --build build-$* --target shardwood_python; fi

# With BENCH="...", it times only rounds, since those arguments are theirs.
bench: build .venv/has-demo .venv/has-gpu
	$(RUN) bench/run.py --json build/bench.json $(BENCH)
	$(RUN) bench/chart.py build/bench.json build/bench.png
	$(if $(BENCH),,$(MAKE) bench-jobs)

bench-jobs: build .venv/has-demo .venv/has-gpu
	$(RUN) bench/jobs.py --json build/jobs.json $(BENCH)
	$(RUN) bench/chart.py build/jobs.json build/jobs.png

bench-predict: build .venv/has-demo .venv/has-gpu
	$(RUN) bench/predict.py $(BENCH)

SOURCES = $(shell find bench include plugin tests -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')
STANDALONE_SOURCES = demo/native/train.c demo/native/train.cc cmake/probe_xgboost.cc

# clang-tidy reads the build without CUDA, which holds every source but the *_gpu.cu files.
# XGBoost's headers take most of its time, so it reads each adapter in the batches of the build.
lint: .venv/has-build .venv/has-demo .venv/has-test .venv/has-lint .venv/has-xgboost-3.5 .venv/xgboost-cpu
	clang-format --dry-run --Werror $(SOURCES) $(STANDALONE_SOURCES)
	ruff check
	ruff format --check
	mypy
	cmake -S . -B build-lint -G Ninja -DSHARDWOOD_CUDA=OFF -DSHARDWOOD_TESTS=ON \
	  -DSHARDWOOD_PYTHON=ON $(LINK_XGBOOST) \
	  -DPython_EXECUTABLE=$(PYTHON) --log-level=WARNING
	echo build-lint/CMakeFiles/shardwood_adapter_*/Unity/*.cxx \
	  $(filter-out %.h %.cuh %_gpu.cu plugin/xgboost/%,$(SOURCES)) | \
	  xargs -n 1 -P $(CMAKE_BUILD_PARALLEL_LEVEL) clang-tidy --quiet -p build-lint \
	  --extra-arg=-include$(CURDIR)/cmake/tidy_prelude.h
	clang-tidy --quiet $(STANDALONE_SOURCES) -- -Iinclude \
	  -isystem $$(echo build-lint/xgboost/xgboost-3.4.*/cpp_src/include)

format: .venv/has-lint
	clang-format -i $(SOURCES) $(STANDALONE_SOURCES)
	ruff check --fix-only
	ruff format

clean:
	rm -rf build build-*
