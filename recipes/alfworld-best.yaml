# The best recipe so far for the real ALFWorld games. docs/results.md has its figures.
# Name your copy of the games, a folder or an archive: env=alfworld:PATH,text=short
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: alfworld:alfworld/json_2.1.1,text=short
lora_rank: 32
lora_alpha: 32
eval_tasks: 0
validation_tasks: 48
stages:
  - {method: sft, episodes: 1500, steps: 500, hinted: 0.04, noise: 0.08, warmup: 0.04, decay: 0.95,
     validations: 4, patience: 0}
  # The warm start mostly loses by searching in circles, which the expert's own games never show.
  - {method: dagger, demonstrate: false, steps: 36, tasks: 12, group: 1, updates: 2, lr: 3e-4,
     validations: 1, patience: 0}
