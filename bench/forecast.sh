#!/bin/sh
# Prints what `hairpin check` foresees for a recipe, and then trains it and prints what that took.
# Usage: bench/forecast.sh PROGRAM RECIPE [key=value ...]. It needs GNU time.
set -eu
program=$1
shift
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

env time -f 'check took %e s' "$program" check "$@"
env time -o "$scratch/time" -f 'train took %e s and %M KiB of memory' \
    "$program" train "$@" --out "$scratch/run" >/dev/null
cat "$scratch/time"
echo "the run has $(du -sk "$scratch/run" | cut -f1) KiB"
