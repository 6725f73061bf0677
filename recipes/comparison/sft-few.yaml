# An arm of the comparison in docs/results.md: more demonstrations, at the calls of pivotq.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
max_teacher_calls: 300
stages:
  - {method: sft, noise: 0.1, lr: 1e-4, episodes: 64, steps: 32}
