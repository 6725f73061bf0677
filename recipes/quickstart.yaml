# A few minutes on a laptop: a short warm start, then PivotOPD, on generated games.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: household:easy
eval_tasks: 100
stages:
  - {method: sft, episodes: 64, steps: 32}
  - {method: pivotopd, steps: 36}
