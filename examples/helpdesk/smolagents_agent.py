"""The help desk in smolagents, which rewrites each of the model's replies for its next prompt."""

import json
import sys

import desk
from smolagents import OpenAIModel, ToolCallingAgent, tool

agent = ToolCallingAgent(
    tools=[tool(each) for each in desk.TOOLS],
    model=OpenAIModel("gpt-4.1-mini"),
    instructions=desk.RULES,
)

for line in sys.stdin:
    task = json.loads(line)
    agent.run(task["ticket"])
    print(json.dumps({"reward": desk.score(task)}))
