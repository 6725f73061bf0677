# The best recipe so far for the real ALFWorld games, from 200 demonstrations. docs/results.md has
# its figures. Name your copy of the games, a folder or an archive: env=alfworld:PATH,text=short
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: alfworld:alfworld/json_2.1.1,text=short
eval_tasks: 0
validation_tasks: 48
stages:
  - {method: sft, episodes: 200, epochs: 4, steps: 400, noise: 0.08, warmup: 0.04, validations: 1}
  - {method: pivotq, budget_tokens: 2400000, validations: 3}
