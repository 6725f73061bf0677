# Agent Q's tree search on generated games, with the scripted expert as critic. It needs no files.
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: household:easy
eval_tasks: 100
search: {critic: expert, proposals: 3, exploration: 0.1}
stages:
  - {method: sft, episodes: 64, steps: 32}
  - {method: agentq, selection: ucb, steps: 4, tasks: 8, updates: 4, buffer: 1, beta: 0.5,
     w_likelihood: 0.2}
