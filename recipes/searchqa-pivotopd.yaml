# PivotOPD on question answering, with results cut down for a small model.
# Name your copy of the files: env=searchqa:PATH,results=1,words=40,answers=listed,train=supported
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: searchqa:searchqa/data,results=1,words=40,answers=listed,train=supported
max_turns: 3
max_reply_tokens: 48
eval_tasks: 120
stages:
  - {method: sft, episodes: 160, steps: 40, hinted: 0.25}
  # So short a stage may lower success, and then validation keeps the warm start.
  - {method: pivotopd, steps: 8, group: 2}
