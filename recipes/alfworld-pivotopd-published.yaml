# The settings of the PivotOPD paper for ALFWorld, with the scripted expert as teacher. This is far
# too much work for a CPU, and has not been run. Name your copy of the games: env=alfworld:PATH
model: Qwen/Qwen3-1.7B
train: full
env: alfworld:alfworld/json_2.1.1
style: react
context: window
window: 5
max_reply_tokens: 512
constrain: false
list_actions: true
stages:
  - method: pivotopd
    steps: 160
    updates: 1
    tasks: 16
    group: 8
    lr: 1e-6
    kl_weight: 0.01
    pivots: teacher
    candidates: 5
    recovery_turns: 2
    w_prev: 0.001
    w_allowed: 0
    w_traj: 0.001
    w_rec: 1
    d_clip: 5
    rehearsal: 0
