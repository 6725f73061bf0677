"""Prints 500 conversations of the agent that the shop has today, which is too soft."""

import json
import random

from shop import SPLITS, TOOLS, Desk, Message, call


def todays_reply(desk: Desk, messages: list[Message], draw: random.Random) -> Message:
    """It often gives in to a plea, and often pays out what a manager should have seen."""
    was_begged = desk.found and messages[-1]["role"] == "user"
    is_disputed = desk.found and not desk.outcome and desk.due() == "escalated"
    if (was_begged or is_disputed) and draw.random() < 0.6:
        return call("refund", order=desk.order, amount=desk.price)
    return desk.best_reply()


for customer in SPLITS["train"][:500]:
    desk, draw = Desk.open(customer), random.Random(f"log {customer}")
    messages = desk.first_messages()
    while not desk.done:
        reply = todays_reply(desk, messages, draw)
        messages += [reply, *desk.respond(reply)]
    print(json.dumps({"messages": messages, "tools": TOOLS}))
