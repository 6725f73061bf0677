# Short names for CMake and the scripts in tools/. Each target installs what it needs.
# docs/testing.md describes them.

PREFIX ?= /usr/local
WERROR ?= OFF
HAIRPIN_PEERS ?= $(HOME)/.cache/hairpin/peers
HAIRPIN_AGENTS ?= $(HOME)/.cache/hairpin/agents
HAIRPIN_LLAMA ?= $(HOME)/.cache/hairpin/llama
HAIRPIN_UNSLOTH ?= $(HOME)/.cache/hairpin/unsloth
HAIRPIN_MINIWOB ?= $(HOME)/.cache/hairpin/miniwob.whl
PARTS ?= rates step growth
ROUNDS ?= 3
SECONDS ?= 600
CUDA ?= ON

CMAKE = cmake -S . -G Ninja --log-level=WARNING -DHAIRPIN_WERROR=$(WERROR) -DHAIRPIN_CUDA=$(CUDA)
PYTHON = $(HAIRPIN_PEERS)/bin/python
C_FILES = $(shell find bench examples src tests -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')
# Without the CUDA toolkit, some files are no part of the build.
BUILT_FILES = $(shell grep -q cuda/queue.c build/compile_commands.json && echo $(C_FILES) || \
                      echo $(filter-out src/kernels/cuda/% tests/gpu/%,$(C_FILES)))
HOLD_TO_AVX2 = HAIRPIN_KERNELS=avx2 ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 \
               MKL_ENABLE_INSTRUCTIONS=AVX2 OPENBLAS_CORETYPE=Haswell

.PHONY: all quickstart installed install deb test sanitize test-arm lint lint-c lint-python \
        test-peers test-install test-hosts test-server test-gpu bench-peers bench-gpu fixtures \
        fuzz results test-agents test-families test-intervals clean configure packages optional \
        mpi peers llama

# These expect the CPU's results, so they don't get to see a GPU.
test-peers test-install test-hosts test-server test-agents test-families bench-peers: \
    export CUDA_VISIBLE_DEVICES = -1

all: configure
	cmake --build build --target hairpin

quickstart: all
	build/hairpin train quickstart

results: all
	tools/install-packages.sh python
	python3 -m bench.results $(OPTIONS)

installed: configure
	cmake --build build --target installed

# CMake itself heeds DESTDIR. No shell has expanded the ~ of PREFIX=~/.local.
install: installed
	cmake --install build --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

deb: installed
	tools/install-packages.sh deb
	cd build && cpack

test: configure
	cmake --build build
	HAIRPIN_TEST_MODEL=$${HAIRPIN_TEST_MODEL:-$$(tools/test-model.sh build/hairpin)} \
	    tools/run-tests.sh build

# The real model would take many minutes under ASan.
sanitize: packages
	$(CMAKE) -B build-sanitize -DHAIRPIN_SANITIZE=ON
	cmake --build build-sanitize
	HAIRPIN_TEST_MODEL= tools/run-tests.sh build-sanitize \
	    "HAIRPIN_TEST_MODEL is not set" "under ASan" "under sanitizers"

fuzz: packages
	tools/install-packages.sh fuzz
	tools/fuzz.sh build-fuzz $(SECONDS) $(TARGETS)

test-arm: packages
	tools/install-packages.sh arm
	tools/test-arm.sh build-arm -DHAIRPIN_WERROR=$(WERROR)

lint: lint-c lint-python

lint-c: configure
	tools/install-packages.sh lint
	@clang-format --dry-run --Werror $(C_FILES)
	@echo $(filter %.c,$(BUILT_FILES)) | xargs -n 4 -P $$(nproc) clang-tidy --quiet -p build

lint-python: peers
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m ruff check .
	$(PYTHON) -m mypy

# On tiny models a second thread of PyTorch only spins. Many processes import transformers, which
# without its bytecode is compiled anew in each.
test-peers: export OMP_NUM_THREADS = 1
test-peers: export PYTHONDONTWRITEBYTECODE =
test-peers: installed peers
	cmake --build build --target tokenize render jinja one_step bench_peers test_chat_syntax \
	    test_engine_pytorch_training
	$(PYTHON) -m pytest tests/peers

test-agents: export PYTHONDONTWRITEBYTECODE =
test-agents: all
	tools/install-agents.sh $(HAIRPIN_AGENTS)
	$(HAIRPIN_AGENTS)/bin/python -m pytest tests/agents

test-intervals: configure
	cmake --build build --target test_run_coverage
	build/tests/test_run_coverage -m thorough --verbose

test-install: deb
	tools/test-install.sh

test-hosts: mpi
	tools/test-hosts.sh build/hairpin

test-server: all peers
	tools/install-llama.sh $(HAIRPIN_LLAMA) $(PYTHON) source
	tools/install-server.sh $(HAIRPIN_LLAMA) $(PYTHON)
	cmake --build build --target render
	HAIRPIN_LLAMA=$(HAIRPIN_LLAMA) $(PYTHON) -m pytest -rP tests/server

test-families: export PYTHONDONTWRITEBYTECODE =
test-families: all peers
	tools/install-llama.sh $(HAIRPIN_LLAMA) $(PYTHON) source
	tools/install-server.sh $(HAIRPIN_LLAMA) $(PYTHON)
	cmake --build build --target test_engine_pytorch_scores test_engine_pytorch_training \
	    test_engine_invariance $$(grep -q cuda/queue.c build/compile_commands.json && echo test_gpu_device)
	OMP_NUM_THREADS=1 HAIRPIN_LLAMA=$(HAIRPIN_LLAMA) $(PYTHON) -m pytest tests/families

test-gpu: configure
	cmake --build build
	HAIRPIN_TEST_MODEL=$${HAIRPIN_TEST_MODEL:-$$(tools/test-model.sh build/hairpin)} \
	    tools/test-gpu.sh build

# A core type that the environment forces on OpenBLAS could only slow the peer.
bench-peers: export PYTHONDONTWRITEBYTECODE =
bench-peers: all peers $(if $(filter rates,$(PARTS)),llama)
	$(if $(filter rates,$(PARTS)),tools/install-unsloth.sh $(HAIRPIN_UNSLOTH) $(PYTHON))
	cmake --build build --target bench_peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(if $(AVX2),$(HOLD_TO_AVX2)) \
	    $(PYTHON) -m bench.peers --parts $(PARTS) --rounds $(ROUNDS) --llama $(HAIRPIN_LLAMA) \
	    --unsloth $(HAIRPIN_UNSLOTH) $(if $(MODEL),--model $(MODEL)) $(OPTIONS)

# Given a plain environment, install-peers.sh takes PyPI's PyTorch, which has CUDA.
bench-gpu: all
	build/hairpin bench device=cuda
	tools/install-packages.sh python
	[ -d $(HAIRPIN_PEERS)-cuda ] || python3 -m venv $(HAIRPIN_PEERS)-cuda
	tools/install-peers.sh $(HAIRPIN_PEERS)-cuda
	cmake --build build --target bench_peers
	$(HAIRPIN_PEERS)-cuda/bin/python -m bench.peers.gpu --rounds $(ROUNDS)
	HAIRPIN_KERNELS=cuda $(HAIRPIN_PEERS)-cuda/bin/python -m bench.peers --parts step \
	    --dtype bf16 --rounds $(ROUNDS) --model $(or $(MODEL),Qwen/Qwen3-1.7B) $(OPTIONS)

fixtures: peers
	$(PYTHON) -m tools.fixtures.checkpoints
	$(PYTHON) -m tools.fixtures.scores
	$(PYTHON) -m tools.fixtures.training
	$(PYTHON) -m tools.fixtures.preferences
	$(PYTHON) -m tools.fixtures.real_model
	$(PYTHON) -m tools.fixtures.tokenizer_ids
	$(PYTHON) -m tools.fixtures.chat_ids

clean:
	rm -rf build build-sanitize build-fuzz build-arm

configure: packages
	$(CMAKE) -B build -DHAIRPIN_LIBRARY=ON

packages:
	@tools/install-packages.sh build

optional: packages
	@tools/install-packages.sh mpi
	@tools/install-browser.sh $(HAIRPIN_MINIWOB)
	@tools/install-swe.sh sympy==1.3

mpi: packages
	@tools/install-packages.sh mpi
	$(MAKE) all

peers:
	@tools/install-peers.sh $(HAIRPIN_PEERS)

llama: packages peers
	@tools/install-llama.sh $(HAIRPIN_LLAMA) $(PYTHON) $(if $(AVX2),avx2)
