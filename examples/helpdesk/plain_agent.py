"""The help desk with no framework: one request, and the call that it brings."""

import json
import os
import sys
from urllib.request import Request, urlopen

import desk

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = {tool.__name__: tool for tool in desk.TOOLS}
SCHEMAS = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in TOOLS]
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
HEADERS = {
    "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
    "Content-Type": "application/json",
}


def serve(ticket: str) -> None:
    messages = [{"role": "system", "content": desk.RULES}, {"role": "user", "content": ticket}]
    body = {"model": "any", "messages": messages, "tools": SCHEMAS, "tool_choice": "required"}
    with urlopen(Request(URL, json.dumps(body).encode(), HEADERS)) as response:
        reply = json.load(response)["choices"][0]["message"]
    for call in reply.get("tool_calls") or []:
        TOOLS[call["function"]["name"]](json.loads(call["function"]["arguments"])["order"])


for line in sys.stdin:
    task = json.loads(line)
    serve(task["ticket"])
    print(json.dumps({"reward": desk.score(task)}))
