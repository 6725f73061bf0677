# An arm of the comparison in docs/results.md.
from: runs/results/warm
env: household:easy
eval_tasks: 0
validation_tasks: 48
teacher: runs/results/sft-2
stages:
  - {method: opd, steps: 100000, group: 1, updates: 2,
     budget_tokens: 40000, validations: 2, patience: 0}
