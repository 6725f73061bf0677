#!/bin/bash
# Usage: slow_steps.sh [HAIRPIN]
# Times 32 episodes of 5 steps on a tiny model, with instant steps and with steps of 200 ms.
# Four such episodes in a row would wait 4 s.
set -euo pipefail

if [ "${1:-}" = serve ]; then
    while read -r line; do
        case $line in
        *'"tasks"'*'"test"'*) echo "{\"tasks\":[$(seq -s, 32)]}" && continue ;;
        *'"tasks"'*) echo '{"tasks":[]}' && continue ;;
        *'"step"'*) sleep "$2" ;;
        esac
        echo '{"observation":"Wait.","actions":["a","b"],"reward":0,"done":false}'
    done
    exit
fi

for delay in 0 0.2; do
    TIMEFORMAT="steps of $delay s: %R s in all"
    time "${1:-build/hairpin}" eval "$(dirname "$0")/../tests/fixtures/llama" --split test \
        --env "exec:$(printf %q "$0") serve $delay" max_turns=5 threads=1 2>/dev/null
done
