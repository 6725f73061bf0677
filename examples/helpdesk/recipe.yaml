# Trains the help desk's agent from its reward alone (docs/your-agent.md).
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: agent:python3 examples/helpdesk/openai_agent.py
task_file: runs/tickets.jsonl
replay: true
max_turns: 4
max_reply_tokens: 48
live_episodes: 16
