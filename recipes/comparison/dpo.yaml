# An arm of the comparison in docs/results.md: rewards alone.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
stages:
  - {method: dpo, tasks: 4, updates: 2, buffer: 1, beta: 0.5, w_likelihood: 0.2,
     budget_tokens: 400000, patience: 0}
