#!/bin/bash
# Usage: test-gpu.sh BUILD_FOLDER
# Runs the CUDA back end's tests on the first GPU, and then under compute-sanitizer if that is here.
set -euo pipefail

tests=$1/tests
if [ ! -x "$tests/gpu/test_gpu_device" ]; then
    echo "This build has no CUDA back end, since no CUDA toolkit was found." >&2
    exit 1
fi
[ -n "${HAIRPIN_TEST_MODEL:-}" ] || unset HAIRPIN_TEST_MODEL
export HAIRPIN_TEST_KERNELS=cuda

for program in gpu/test_gpu_device test_engine_pytorch_{scores,training}; do
    "$tests/$program" --verbose | grep -v '^# \(Start\|End\) of\|^GTest'
done

if ! command -v compute-sanitizer >/dev/null; then
    echo "Skipped compute-sanitizer, which is not on the path"
    exit
fi
for tool in memcheck racecheck synccheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 "$tests/gpu/test_gpu_device" \
        -r /device/matches-portable -r /device/whole-step
done
