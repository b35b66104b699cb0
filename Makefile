# Each target sets up what it needs on Debian 12: packages, a virtual environment and the build.
#
#   make demo      compile a small digit classifier and run it beside ONNX Runtime
#   make test      the C++ and Python tests, with a seeded sample of each long suite
#   make test-all  every suite whole, the installs, and the pretrained examples
#   make install   the command, the libraries and their headers, under PREFIX or ~/.local
#   make wheels    dist/ferrule-*.whl, which carries LLVM, and the small dist/ferrule_runtime-*.whl
#   make lint      clang-format, ruff, mypy and clang-tidy
#   make format    reformat the code in place
#   make fuzz      fuzz the readers under the sanitizers; pass options in FUZZ, as in FUZZ=--help
#   make bench     measure against ONNX Runtime, OpenVINO and JAX; for options, BENCH=--help
#   make gpu-check build a bundle that checks and times a GPU elsewhere; GPU_CHECK=--help
#   make resnet50  classify a photograph from the command line, Python and C
#   make search    find sentences by meaning with MiniLM
#   make generate  continue a text with distilgpt2 and a key-value cache
#   make speech    find the speech in a recording with Silero VAD

PRESET ?= release
PREFIX ?= $(HOME)/.local
JOBS ?= $(shell nproc)

BUILD := build/$(PRESET)
VENV := .venv
PYTHON := $(VENV)/bin/python
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
NATIVE_SOURCES = $(shell find examples include python runtime src tests tools \
                   -name '*.[ch]' -o -name '*.[ch]pp')

# The package and the command are used where they are built.
export PYTHONPATH := $(CURDIR)/$(BUILD)/python
export PATH := $(CURDIR)/$(BUILD)/bin:$(PATH)
# ONNX Runtime, the oracle of many tests, would otherwise report its use over the network.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: build demo test test-all install wheels lint format fuzz bench gpu-check resnet50 search \
        generate speech packages lint-packages fuzz-packages clean
.NOTPARALLEL:

build: $(BUILD)/build.ninja
	cmake --build --preset $(PRESET) -j $(JOBS)

demo: $(BUILD)/build.ninja
	cmake --build --preset $(PRESET) -j $(JOBS) --target ferrule_python
	$(PYTHON) examples/digits/demo.py

# The sanitizers' build has no Python package, since the interpreter is not built with them.
test: build
	ctest --preset $(PRESET) -j $(JOBS)
ifneq ($(PRESET),sanitizers)
	$(PYTHON) -m pytest -n $(JOBS) --dist loadfile
endif

test-all: export FERRULE_TEST_ALL := 1
test-all: $(VENV)/models.installed test

install: $(BUILD)/build.ninja
	cmake --build --preset $(PRESET) -j $(JOBS) --target ferrule_installed
	cmake --install $(BUILD) --prefix "$(PREFIX)"

wheels: $(VENV)/dev.installed
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PYTHON) tools/build_wheels.py dist

# clang-tidy reads generated headers, so it follows the build.
lint: build lint-packages
	@clang-format-19 --dry-run --Werror $(NATIVE_SOURCES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	cmake --build --preset $(PRESET) -j $(JOBS) --target tidy -- -k 0

format: $(VENV)/dev.installed
	@clang-format-19 -i $(NATIVE_SOURCES)
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

# The seeds are models that the release build compiles.
fuzz: build fuzz-packages
	cmake --preset fuzz
	cmake --build build/fuzz -j $(JOBS) --target fuzzers
	$(PYTHON) tests/fuzz/run.py build/fuzz $(FUZZ)

bench: $(VENV)/models.installed build
	$(PYTHON) bench/run.py $(BENCH)

gpu-check: $(VENV)/models.installed build
	$(PYTHON) -m bench.gpu_check.build build/gpu-check $(GPU_CHECK)

resnet50: $(VENV)/models.installed build
	$(PYTHON) examples/resnet50/compare.py .cache/resnet50

search: $(VENV)/models.installed build
	$(PYTHON) examples/search/search.py

generate: $(VENV)/models.installed build
	$(PYTHON) examples/generate/generate.py .cache/generate

speech: $(VENV)/models.installed build
	$(PYTHON) examples/speech/detect.py

clean:
	rm -rf build dist compile_commands.json

packages: requirements/debian.txt
# This clang-tidy is in bookworm-security, which a bare debootstrap root lacks.
lint-packages: requirements/lint-debian.txt
fuzz-packages: requirements/fuzz-debian.txt
packages lint-packages fuzz-packages:
	@missing=$$(for package in $$(cat $^); do \
	  dpkg-query -W -f '$${db:Status-Status}\n' $$package 2>/dev/null | grep -qx installed \
	    || echo $$package; done); \
	[ -z "$$missing" ] || { $(SUDO) apt-get update && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $$missing; }

$(PYTHON): | packages
	/usr/bin/python3 -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt | $(PYTHON)
	$(PYTHON) -m pip install --quiet -r $<
	@touch $@

$(BUILD)/build.ninja: CMakePresets.json $(VENV)/dev.installed
	cmake --preset $(PRESET)
	@ln -sf $(BUILD)/compile_commands.json .
