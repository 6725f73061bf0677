# The best recipe so far for WebShop, with pages cut down for a small model. Take RUN@best.
# Name your copy of the files: env=webshop:PATH,pages=short,results=3,values=3
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: webshop:webshop/data,pages=short,results=3,values=3
max_turns: 10
eval_tasks: 0
validation_tasks: 100
stages:
  - {method: sft, episodes: 360, steps: 180, hinted: 0, validations: 1}
  - {method: dpo, steps: 4, tasks: 12, updates: 4, buffer: 1, beta: 0.5, w_likelihood: 0.2,
     validations: 1}
  - {method: pivotq, steps: 8, tasks: 16, lr: 1.5e-4, validations: 1}
