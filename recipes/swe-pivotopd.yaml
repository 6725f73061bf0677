# PivotOPD on SymPy's issues, with output cut down for a small model. It needs a far larger one to
# fix any. Run tools/install-swe.sh on your file of instances, and name it: env=swe:PATH,chars=600
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: swe:swebench/sympy-release.jsonl.xz,chars=600
max_turns: 10
max_reply_tokens: 96
stages:
  - {method: sft, episodes: 16, steps: 16, hinted: 0}
  - {method: pivotopd, steps: 2, tasks: 4, updates: 1, recovery_turns: 2}
