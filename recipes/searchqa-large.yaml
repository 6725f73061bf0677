# A little imitation on question answering, short enough for a large model on a CPU
# (docs/models.md). Name your copy of the files: env=searchqa:PATH,results=1,words=30,train=supported
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
env: searchqa:searchqa/data,results=1,words=30,train=supported
max_turns: 2
max_reply_tokens: 24
eval_tasks: 16
validations: 0
stages:
  - {method: sft, episodes: 18, steps: 6}
