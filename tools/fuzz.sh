#!/bin/sh
# Usage: fuzz.sh BUILD SECONDS [TARGET...]
# Runs each fuzz target, or those named, for SECONDS of CPU time under ASan and UBSan. Corpora, logs
# and failing inputs stay in BUILD/fuzz.
set -eu
build=$1 seconds=$2
shift 2
[ $# -gt 0 ] || set -- $(sed -n 's/^fuzz_target(\([a-z]*\) .*/\1/p' tests/fuzz/CMakeLists.txt)

cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang \
    -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link -DHAIRPIN_SANITIZE=ON -DHAIRPIN_CUDA=OFF
status=0
for target; do
    cmake --build "$build" --target "fuzz_$target"
    at=$build/fuzz/$target
    mkdir -p "$at"
    if HAIRPIN_FUZZ_SECONDS=$seconds G_SLICE=always-malloc TMPDIR=/dev/shm \
        "$build/tests/fuzz/fuzz_$target" -max_len=16384 -timeout=20 -print_final_stats=1 \
        -print_coverage=1 -artifact_prefix="$at-" "$at" >"$at.log" 2>&1; then
        # Edges are counted in the functions of src/ that were entered.
        awk -v target="$target" '
            /^stat::number_of_executed_units/ { inputs = $2 }
            /^COVERED_FUNC/ && $NF ~ /\/src\// { split($5, n, "/"); hit += n[1]; all += n[2]; funcs++ }
            END { printf "%s: %d inputs, %d functions, %d of their %d edges\n",
                         target, inputs, funcs, hit, all }' "$at.log"
    else
        grep -v -e '^#[0-9]' -e COVERED_ "$at.log" | tail -n 40
        status=1
    fi
done
exit $status
