"""The help desk in LangGraph, by the graph that LangChain builds for an agent with tools."""

import json
import sys

import desk
from langchain.agents import create_agent

agent = create_agent("openai:gpt-4.1-mini", tools=desk.TOOLS, system_prompt=desk.RULES)

for line in sys.stdin:
    task = json.loads(line)
    agent.invoke({"messages": [{"role": "user", "content": task["ticket"]}]})
    print(json.dumps({"reward": desk.score(task)}))
