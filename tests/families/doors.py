"""An environment that a random model wins about one time in four, so that every method has
something to learn from: choose the right one of two doors, twice."""

import json
import sys

DOORS = ["open cabinet 1", "open drawer 1"]
FIRST_TASKS = {"train": 0, "validation": 100, "test": 200}
task = turn = 0


def right_door():
    return DOORS[task >> turn & 1]


def view():
    observation = f"You are in room {task}, at desk {turn}."
    return {"observation": observation, "actions": DOORS, "expert": [right_door()]}


for line in sys.stdin:
    request, reply = json.loads(line), {}
    if request["op"] == "tasks":
        first = FIRST_TASKS[request["split"]]
        reply = {"tasks": list(range(first, first + 100)), "max_turns": 2}
    elif request["op"] == "reset":
        task, turn = int(request["task"]), 0
        reply = view()
    elif request["op"] == "step":
        is_right = request["action"] == right_door()
        turn += 1
        won = is_right and turn == 2
        reply = view() | {"reward": int(won), "done": won or not is_right, "success": won}
    elif request["op"] == "snapshot":
        reply = {"snapshot": turn}
    else:
        turn = request["snapshot"]
    print(json.dumps(reply), flush=True)
