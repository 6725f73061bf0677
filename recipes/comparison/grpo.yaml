# An arm of the comparison in docs/results.md: rewards alone.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
stages:
  - {method: grpo, tasks: 4, updates: 2, budget_tokens: 400000, patience: 0}
