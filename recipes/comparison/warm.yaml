# The warm start that every arm of the comparison begins from. `make results` runs them all.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: household
max_turns: 20
eval_tasks: 0
stages:
  - {method: sft, episodes: 256, steps: 96, noise: 0.1, validations: 0}
