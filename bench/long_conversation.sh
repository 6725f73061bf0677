#!/bin/bash
# Usage: long_conversation.sh HAIRPIN [TURNS...]
# Takes one sft step on one conversation of each length, with a tiny model, and prints the seconds
# inside the model and outside it.
set -euo pipefail

hairpin=$(realpath "$1")
shift
lengths=("$@")
[ $# -gt 0 ] || lengths=(200 2000)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -rL "$(dirname "$0")/../tests/fixtures/qwen3" "$scratch/model"
cd "$scratch"
sed -i 's/"max_position_embeddings": [0-9]*/"max_position_embeddings": 131072/' model/config.json
echo '{model: model, threads: 1, stages: [{method: sft, data: log.jsonl}]}' >recipe.yaml

for turns in "${lengths[@]}"; do
    seq -s, -f '{"role": "user", "content": "go to desk %.0f"}, {"role": "assistant", "content": "take"}' \
        "$turns" | sed 's/.*/{"messages": [&]}/' >log.jsonl
    "$hairpin" train recipe.yaml --json 2>/dev/null | python3 -c '
import json, sys
cost = json.load(sys.stdin)["stages"][0]["cost"]
tokens, outside = cost["forward_tokens"], cost["phases"]["other"]
inside = cost["seconds"] - outside
print(f"{sys.argv[1]} turns, {tokens} tokens: {inside:.2f} s in the model, {outside:.2f} s outside")
' "$turns"
done
