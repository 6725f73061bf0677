#!/bin/bash
# Usage: run-tests.sh BUILD_FOLDER
# Runs the test programs, then lists the cases that they skipped, which CTest doesn't show.
set -euo pipefail

[ -n "${HAIRPIN_TEST_MODEL:-}" ] || unset HAIRPIN_TEST_MODEL
# One more than the cores, since many tests wait on a child or a timeout.
ctest --test-dir "$1" --parallel "$(($(nproc) + 1))" --output-on-failure --no-tests=error
sed -n 's/^ok [0-9]* \(.*\) # SKIP \(.*\)/Skipped \1: \2/p' "$1/Testing/Temporary/LastTest.log"
