# PivotOPD on the generated booking site, in Chromium, which `make optional` installs.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: booking:pages=short
max_turns: 12
eval_tasks: 40
live_episodes: 12
stages:
  - {method: sft, episodes: 48, steps: 48, hinted: 0.25}
  - {method: pivotopd, steps: 10, tasks: 4, updates: 1, recovery_turns: 3}
