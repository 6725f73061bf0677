# An arm of the comparison in docs/results.md.
from: runs/results/warm
env: household:easy
teacher_errors: 0.3
eval_tasks: 0
validation_tasks: 48
stages:
  - {method: pivotopd, steps: 100000, group: 1, updates: 2, correct: false,
     budget_tokens: 40000, validations: 2, patience: 0}
