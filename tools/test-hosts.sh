#!/bin/bash
# Usage: test-hosts.sh PROGRAM
# Trains with one rank in each of two network namespaces, which stand for two hosts joined by a cable.
# The weights must equal those of two ranks on one host. Needs root.
set -euo pipefail

program=$(realpath "$1")
model=$(realpath "$(dirname "$0")/../tests/fixtures/llama")
work=$(mktemp -d)
hosts=("hairpin-$$-1" "hairpin-$$-2")
trap 'for host in "${hosts[@]}"; do ip netns delete "$host"; done; rm -r "$work"' EXIT
cd "$work"

ip netns add "${hosts[0]}"
ip netns add "${hosts[1]}"
ip link add cable netns "${hosts[0]}" type veth peer name cable netns "${hosts[1]}"
for n in 1 2; do
    ip -n "${hosts[n - 1]}" address add "10.99.0.$n/24" dev cable
    ip -n "${hosts[n - 1]}" link set cable up
    ip -n "${hosts[n - 1]}" link set lo up
done

# Takes the place of ssh.
cat >enter <<END
#!/bin/bash
shift
exec ip netns exec ${hosts[1]} unshare --uts sh -c "hostname second; \$*"
END
chmod +x enter
cat >recipe.yaml <<END
{model: $model, env: "household:easy", train: full, threads: 1, eval_tasks: 8,
 stages: [{method: sft, episodes: 8}, {method: pivotopd, steps: 2}]}
END

mpirun=(timeout 120 mpirun --allow-run-as-root --bind-to none -n 2)
"${mpirun[@]}" --oversubscribe "$program" train recipe.yaml --out near >/dev/null
ip netns exec "${hosts[0]}" "${mpirun[@]}" --host 10.99.0.1,10.99.0.2 --mca plm_rsh_agent "$work/enter" \
    --mca btl self,tcp --mca pml ob1 "$program" train recipe.yaml --out far >/dev/null
cmp {near,far}/checkpoints/stage-1/weights.safetensors
sent=$(ip netns exec "${hosts[1]}" cat /sys/class/net/cable/statistics/tx_bytes)
[ "$sent" -gt "$(stat -c %s far/checkpoints/stage-1/weights.safetensors)" ]
echo "The weights are the same, and the second host sent $sent bytes."
