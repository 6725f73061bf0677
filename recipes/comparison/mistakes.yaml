# Keeps the warm start's test episodes, as RUN@start, for `blame` to read. A run needs a stage,
# but nothing uses this one's weights.
from: runs/results/warm
env: household:easy
eval_tasks: 300
stages:
  - {method: sft, episodes: 1}
