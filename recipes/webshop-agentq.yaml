# Agent Q's tree search on WebShop's real catalogue, with pages cut down for a small model.
# Name your copy of the files: env=webshop:PATH,pages=short,results=3,values=3
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: webshop:webshop/data,pages=short,results=3,values=3
max_turns: 10
eval_tasks: 100
search:
  critic: self
  proposals: 3
  picks: 1
  rollouts: 8
  exploration: 0.3  # with so few rollouts, the default would never leave the first turns
  live_tasks: 12
stages:
  - {method: sft, episodes: 240, steps: 120, hinted: 0}
  - {method: agentq, selection: ucb, steps: 3, tasks: 12, updates: 4, buffer: 1, beta: 0.5,
     w_likelihood: 0.2, lr: 1e-4, w_wins: 0}
