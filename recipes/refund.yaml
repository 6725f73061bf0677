# The agent of examples/refund/README.md: it imitates the logs, then learns from its mistakes.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: exec:python3 examples/refund/environment.py
max_reply_tokens: 64
eval_tasks: 100
stages:
  - {method: sft, data: runs/refund-logs.jsonl, epochs: 1}
  - {method: pivotq, steps: 8}
