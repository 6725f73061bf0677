# The local teacher of the comparison's opd arm.
model: HuggingFaceTB/SmolLM2-360M-Instruct
env: household:easy
eval_tasks: 0
stages:
  - {method: sft, episodes: 400, hinted: 0, noise: 0.15}
