# An arm of the comparison in docs/results.md: the default stages, with a small model as teacher.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
teacher: runs/results/teacher
