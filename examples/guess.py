"""A whole environment for hairpin. Try it with: hairpin play "exec:python3 examples/guess.py"."""

import json
import sys

secret, low, high = 0, 1, 20
for line in sys.stdin:
    request = json.loads(line)
    reply: dict[str, object] = {"error": f"unknown op {request['op']}"}
    if request["op"] == "tasks":  # hairpin holds out some of these for validation and test
        reply = {"tasks": [f"number-{n}" for n in range(1, 21)], "max_turns": 6}
    elif request["op"] == "reset":
        secret, low, high = int(request["task"].split("-")[1]), 1, 20
        reply = {"observation": "Guess my number, from 1 to 20.", "reward": 0, "done": False}
    elif request["op"] == "step":
        guess = int(request["action"]) if request["action"].isdecimal() else 0
        if guess < secret:
            low = max(low, guess + 1)
        if guess > secret:
            high = min(high, guess - 1)
        hint = "Right!" if guess == secret else "Higher." if guess < secret else "Lower."
        reply = {"observation": hint, "reward": int(guess == secret), "done": guess == secret}
    elif request["op"] == "snapshot":  # optional, with restore: a way back to an earlier turn
        reply = {"snapshot": [low, high]}
    elif request["op"] == "restore":
        (low, high), reply = request["snapshot"], {}
    if "observation" in reply:  # optional: what may be said, and what a teacher would say
        reply |= {"actions": [str(n) for n in range(1, 21)], "expert": [str((low + high) // 2)]}
    print(json.dumps(reply), flush=True)
