# An arm of the comparison in docs/results.md: more demonstrations, at the others' tokens.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
stages:
  - {method: sft, noise: 0.1, lr: 4e-4, budget_tokens: 400000}
