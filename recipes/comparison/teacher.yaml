# A local teacher that errs: the same model, after somewhat more demonstrations than the warm start.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: household
max_turns: 20
eval_tasks: 0
seed: 100
stages:
  - {method: sft, episodes: 352, steps: 132, noise: 0.1, validations: 0}
