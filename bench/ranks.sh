#!/bin/bash
# Usage: ranks.sh [HAIRPIN]
# Times a step of sft and one of pivotopd, on 32 tasks each, with one rank and with two, at one core a rank.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cat >"$work/recipe.yaml" <<END
{model: HuggingFaceTB/SmolLM2-135M-Instruct, env: "household:easy", device: cpu, threads: 1, eval_tasks: 0,
 stages: [{method: sft, episodes: 32, steps: 1}, {method: pivotopd, steps: 1, tasks: 32, group: 1}]}
END
for n in 1 2; do
    mpirun --allow-run-as-root --use-hwthread-cpus -n "$n" "${1:-build/hairpin}" train "$work/recipe.yaml" \
        --out "$work/$n" --json >"$work/$n.json"
done
python3 - "$work"/{1,2}.json <<'END'
import json, sys
one, two = (json.load(open(path))["stages"] for path in sys.argv[1:])
for a, b in zip(one, two):
    x, y = a["cost"]["seconds"], b["cost"]["seconds"]
    print(f"{a['method']}: {x:.1f} s with one rank and {y:.1f} s with two, which is {x / y:.2f} times as fast")
END
