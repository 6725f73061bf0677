#!/bin/bash
# Usage: run-tests.sh BUILD_FOLDER [EXCUSE...]
# Runs the test programs, then lists the cases that they skipped, which CTest doesn't show. The
# excuses are for check-skips.sh.
set -euo pipefail

[ -n "${HAIRPIN_TEST_MODEL:-}" ] || unset HAIRPIN_TEST_MODEL
# One more than the cores, since many tests wait on a child or a timeout.
ctest --test-dir "$1" --parallel "$(($(nproc) + 1))" --output-on-failure --no-tests=error
"$(dirname "$0")/check-skips.sh" "this CPU can't run" "${@:2}" <"$1/Testing/Temporary/LastTest.log"
