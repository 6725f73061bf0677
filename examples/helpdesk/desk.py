"""A shop's help desk: its tools, and how a ticket is scored. Each agent beside this file uses it.

Run it to print a file of tasks.
"""

import json
import random
from typing import Any

RULES = "You work at a shop's help desk. Use one tool for the ticket."

done: list[tuple[str, int]] = []


def refund(order: int) -> str:
    """Give the money back.

    Args:
        order: Its number.
    """
    done.append(("refund", order))
    return "Refunded."


def invoice(order: int) -> str:
    """Send the invoice.

    Args:
        order: Its number.
    """
    done.append(("invoice", order))
    return "Sent."


def track(order: int) -> str:
    """Find the parcel.

    Args:
        order: Its number.
    """
    done.append(("track", order))
    return "It arrives tomorrow."


def cancel(order: int) -> str:
    """Stop the delivery.

    Args:
        order: Its number.
    """
    done.append(("cancel", order))
    return "Stopped."


TOOLS = [refund, invoice, track, cancel]


def score(task: dict[str, Any]) -> int:
    """1 if the right tool was used on the right order, and no other. Readies the next ticket."""
    won = done == [(task["kind"], task["order"])]
    done.clear()
    return int(won)


TICKETS = {
    "refund": ["Please refund {}.", "I want a refund for {}.", "{} broke, so refund it."],
    "invoice": ["Please invoice {}.", "I need the invoice of {}.", "{} came with no invoice."],
    "track": ["Please track {}.", "Can you track {} for me?", "{} is late, so track it."],
    "cancel": ["Please cancel {}.", "I'd like to cancel {}.", "{} was a mistake, so cancel it."],
}

if __name__ == "__main__":
    chance = random.Random(0)
    for order in chance.sample(range(100, 1000), 900):
        kind = chance.choice(list(TICKETS))
        parts = [chance.choice(TICKETS[kind]).format(f"#{order}")]
        parts.insert(chance.randrange(2), f"I'm customer {chance.randrange(100, 1000)}.")
        ticket = " ".join(parts)
        print(json.dumps({"id": order, "ticket": ticket, "kind": kind, "order": order}))
