# An arm of the comparison in docs/results.md: the default stages, with the expert as teacher.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
max_teacher_calls: 300
