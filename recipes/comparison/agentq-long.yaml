# An arm of the comparison in docs/results.md: the default stages, with rewards alone.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
teacher: none
