"""The refund desk as an environment: one JSON line in, one out."""

import json
import sys
from dataclasses import asdict

from shop import SPLITS, TOOLS, Desk, Message

desk = Desk.open(0)
for line in sys.stdin:
    request = json.loads(line)
    reply: Message = {"error": f"unknown op {request['op']}"}
    if request["op"] == "tasks":
        reply = {"tasks": [f"customer-{n}" for n in SPLITS[request["split"]]], "max_turns": 8}
    elif request["op"] == "reset":
        desk = Desk.open(int(request["task"].split("-")[1]))
        reply = {"tools": TOOLS, "messages": desk.first_messages()}
    elif request["op"] == "step":
        reply = {"messages": desk.respond(request)}
    elif request["op"] == "snapshot":
        reply = {"snapshot": asdict(desk)}
    elif request["op"] == "restore":
        desk, reply = Desk(**request["snapshot"]), {}
    if "messages" in reply:
        reply |= {"reward": int(desk.success), "done": desk.done, "expert": [desk.best_reply()]}
    print(json.dumps(reply), flush=True)
