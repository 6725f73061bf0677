# The best recipe so far for WebShop, with pages cut down for a small model.
# Name your copy of the files: env=webshop:PATH,pages=short,results=3,values=3
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: webshop:webshop/data,pages=short,results=3,values=3
max_turns: 10
eval_tasks: 0
stages:
  - {method: sft, episodes: 360, steps: 180, validations: 0}
  - {method: pivotq, budget_tokens: 1000000, validations: 1}
