# The warm start that every method in the comparison begins from. `make results` runs them all.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: household:easy
eval_tasks: 0
validation_tasks: 48
stages:
  - {method: sft, episodes: 64, steps: 32, validations: 1}
