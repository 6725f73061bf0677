# Imitates BFCL's answers to some of its trading tasks, and is scored by BFCL on the others
# (docs/results.md). bfcl_trading.py writes the two files in runs/.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: agent:python3 examples/benchmarks/bfcl_trading.py
task_file: runs/bfcl-tasks.jsonl
max_turns: 10
max_reply_tokens: 80
live_episodes: 4
validations: 0
stages:
  - {method: sft, data: runs/bfcl-logs.jsonl, epochs: 3, tasks: 3, held_out: 0}
