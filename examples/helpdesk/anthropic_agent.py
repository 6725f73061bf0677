"""The help desk in Anthropic's SDK, whose tool runner calls tools until the model stops asking."""

import json
import sys

import desk
from anthropic import Anthropic, beta_tool

client = Anthropic()
tools = [beta_tool(each) for each in desk.TOOLS]

for line in sys.stdin:
    task = json.loads(line)
    client.beta.messages.tool_runner(
        model="claude-haiku-4-5",
        max_tokens=1024,
        system=desk.RULES,
        tools=tools,
        messages=[{"role": "user", "content": task["ticket"]}],
    ).until_done()
    print(json.dumps({"reward": desk.score(task)}))
