"""Three small tasks that give a reward and nothing else: no expert, and no way back.

hairpin train model=MODEL env="exec:python3 examples/puzzles.py unnamed"
"""

import json
import random
import sys
from collections.abc import Callable, Generator

# Yields an observation and its options, is sent the agent's choice, and returns whether it won.
Game = Generator[tuple[str, list[str]], str, bool]

THINGS = [
    "apple",
    "bread",
    "chair",
    "drum",
    "egg",
    "fork",
    "glass",
    "hat",
    "key",
    "lamp",
    "map",
    "nail",
    "pen",
    "rope",
    "shoe",
    "tent",
]
NAMES = [
    "Ada",
    "Ben",
    "Cleo",
    "Dan",
    "Eve",
    "Finn",
    "Gus",
    "Hana",
    "Ivo",
    "Jo",
    "Kai",
    "Lea",
    "Max",
    "Nia",
    "Omar",
    "Pia",
]
SPLITS = {"train": range(2000), "validation": range(2000, 2300), "test": range(2300, 2600)}


def unnamed(draw: random.Random) -> Game:
    """Pick the option that a note does not name."""
    options = draw.sample(THINGS, 3)
    right, *named = draw.sample(options, 3)
    note = f"Note: the {named[0]} and the {named[1]} are broken."
    choice = yield f"{note} Options: {', '.join(options)}. Pick one.", options
    return choice == right


def route(draw: random.Random) -> Game:
    """Send a message to the desk for its subject. Only rewards show which desk that is."""
    subjects = {
        "north": ["was charged twice for", "want a refund for", "need an invoice for"],
        "south": ["am still waiting for", "want to track", "gave the wrong address for"],
        "east": ["found a crack in", "can't repair", "got a broken copy of"],
    }
    right = draw.choice(list(subjects))
    message = f"I {draw.choice(subjects[right])} the {draw.choice(THINGS)}."
    order = f"order {draw.randrange(1000)}"
    choice = yield f"{draw.choice(NAMES)}, {order}: {message} Which desk?", list(subjects)
    return choice == right


def signals(draw: random.Random) -> Game:
    """Pass three signals. The reward comes at the end, and doesn't say which was misread."""
    rules = {"amber": "left", "violet": "right", "grey": "right", "teal": "left"}
    is_safe = True
    for _ in range(3):
        colour = draw.choice(list(rules))
        choice = yield f"At mile {draw.randrange(100)} the signal is {colour}.", ["left", "right"]
        is_safe &= choice == rules[colour]
    return is_safe


def main() -> None:
    games: dict[str, Callable[[random.Random], Game]] = {
        game.__name__: game for game in (unnamed, route, signals)
    }
    begin = games[sys.argv[1]]
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, object] = {"error": "unknown op"}
        if request["op"] == "tasks":
            reply = {"tasks": list(SPLITS[request["split"]]), "max_turns": 3}
        elif request["op"] == "reset":
            game = begin(random.Random(request["task"]))
            observation, actions = next(game)
            reply = {"observation": observation, "actions": actions}
        elif request["op"] == "step":
            try:
                observation, actions = game.send(request["action"])
                reply = {"observation": observation, "actions": actions, "reward": 0, "done": False}
            except StopIteration as end:
                reply = {"observation": "Done.", "reward": int(end.value), "done": True}
        print(json.dumps(reply))


main()
