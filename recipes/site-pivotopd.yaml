# PivotOPD on your own site, from tasks that each have a solution. docs/environments.md gives the format.
# Name your file of tasks: env=site:PATH,pages=short
# Training repeats actions for real. Run a test copy of the site, and then add replay=true.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: site:tasks.jsonl,pages=short
eval_tasks: 40
live_episodes: 12
stages:
  - {method: sft, episodes: 48, steps: 48, hinted: 0.25}
  - {method: pivotopd, steps: 10, tasks: 4, updates: 1, recovery_turns: 3}
