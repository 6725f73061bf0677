# An arm of the comparison in docs/results.md: the default stages, with a teacher that errs.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 0
teacher_errors: 0.3
max_teacher_calls: 600
