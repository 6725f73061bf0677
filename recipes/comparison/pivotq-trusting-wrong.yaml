# An arm of the comparison in docs/results.md.
from: runs/results/warm
env: household:easy
teacher_errors: 0.3
eval_tasks: 0
validation_tasks: 48
stages:
  - {method: pivotq, steps: 100000, group: 1, updates: 2, buffer: 1, beta: 0.5, w_likelihood: 0.2,
     trials: 0, budget_tokens: 40000, validations: 2, patience: 0}
