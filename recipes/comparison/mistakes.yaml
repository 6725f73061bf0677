# Keeps the warm start's test episodes, as RUN@start, for `blame` to read. A run needs a stage,
# but nothing uses this one's weights.
from: runs/results/warm
env: household
max_turns: 20
eval_tasks: 200
validations: 0
stages:
  - {method: sft, episodes: 1}
