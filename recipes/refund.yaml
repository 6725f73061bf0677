# The tutorial's refund agent (docs/tutorial.md): it imitates the logs, then learns from its mistakes.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: exec:python3 examples/refund/environment.py
max_reply_tokens: 64
stages:
  - {method: sft, data: runs/refund-logs.jsonl, hinted: 0.25}
  - {method: pivotopd, steps: 12, updates: 2, lr: 3e-4, w_prev: 0.3}
