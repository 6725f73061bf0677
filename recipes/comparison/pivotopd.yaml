# An arm of the comparison in docs/results.md: a stage that names only its method.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
stages:
  - {method: pivotopd}
