#!/bin/bash
# Usage: check-skips.sh [EXCUSE...] <TAP_OUTPUT
# Lists the cases that were skipped. With HAIRPIN_NO_SKIPS set, as in CI, it fails if any gives a
# reason that holds none of the excuses.
set -euo pipefail

# The data is no part of the repository, and CI uses it wherever there is some.
[ -n "${HAIRPIN_DATA:-}" ] || set -- "$@" "HAIRPIN_DATA is not set"

status=0
while IFS= read -r skipped; do
    is_excused=
    for excuse; do
        [[ ${skipped#*: } == *"$excuse"* ]] && is_excused=1
    done
    if [ -n "${HAIRPIN_NO_SKIPS:-}" ] && [ -z "$is_excused" ]; then
        echo "FAILED, since it had to run: $skipped"
        status=1
    else
        echo "Skipped $skipped"
    fi
done < <(sed -n 's/^ok [0-9]* \(.*\) # SKIP *\(.*\)/\1: \2/p')
exit $status
