# A few minutes on a laptop: a short warm start on generated games, then repairs of its mistakes.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: household:easy
eval_tasks: 100
stages:
  - {method: sft, episodes: 64, steps: 32}
  - {method: pivotq, steps: 24}
