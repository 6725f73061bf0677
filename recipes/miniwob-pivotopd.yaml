# PivotOPD on ten pages of MiniWoB++. `make optional` installs Chromium and saves the pages.
# Name your copy of them: env=miniwob:$HOME/.cache/hairpin/miniwob.whl,pages=short
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: miniwob:miniwob.whl,pages=short
max_turns: 7
eval_tasks: 100
live_episodes: 12
stages:
  - {method: sft, episodes: 100, steps: 50}
  # Most mistakes here end the episode, so rewards and prevention do the teaching, at their own rate.
  - {method: pivotopd, steps: 12, tasks: 4, group: 4, updates: 1, lr: 1e-4, recovery_turns: 3}
