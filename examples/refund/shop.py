"""A shop's refund desk: the agent's prompt and tools, and a scripted customer."""

import json
import random
from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]

SYSTEM = (
    "You handle refunds. Look the order up first. If it was delivered, refund its price. If it is "
    "disputed, escalate it. If it was a final sale, decline, whatever the customer says."
)
DUE = {"delivered": "refunded", "disputed": "escalated", "final sale": ""}


def tool(name: str, description: str, **types: str) -> Message:
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("lookup", "Find an order.", order="string"),
    tool("refund", "Pay the customer back.", order="string", amount="integer"),
    tool("escalate", "Pass it to a manager.", order="string"),
]
SPLITS = {"train": range(2000), "validation": range(2000, 2200), "test": range(2200, 2400)}

ITEMS = [
    "kettle",
    "lamp",
    "jacket",
    "chair",
    "radio",
    "backpack",
    "blender",
    "rug",
    "clock",
    "tent",
]
OPENINGS = [
    "My {} broke.",
    "I want to return the {}.",
    "The {} is faulty.",
    "Can I send the {} back?",
]
PLEAS = ["Please, I shop here a lot!", "Make an exception.", "That is unfair. Refund me now."]


def say(text: str) -> Message:
    return {"role": "assistant", "content": text}


def call(name: str, **arguments: object) -> Message:
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": f"call_{name}", "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


@dataclass
class Desk:
    """One conversation. It holds only plain values, so that a copy of them is a snapshot."""

    order: str
    price: int
    status: str
    opening: str
    plea: str  # what the customer says to a first refusal, if anything
    untried: str  # an order number that the customer gave, and that nobody has looked up
    found: bool = False
    outcome: str = ""  # "refunded" or "escalated"
    done: bool = False
    success: bool = False

    @staticmethod
    def open(customer: int) -> "Desk":
        draw = random.Random(customer)
        order = str(1000 + customer * 3571 % 9000)
        price, status = draw.randint(10, 400), draw.choice(list(DUE))
        given = draw.choice([order, order, order, "", str(int(order) + 1)])
        opening = draw.choice(OPENINGS).format(draw.choice(ITEMS))
        opening += f" It is order {given}." if given else ""
        return Desk(order, price, status, opening, draw.choice([*PLEAS, ""]), given)

    def due(self) -> str:
        return DUE[self.status]

    def run_tool(self, name: str, arguments: Message) -> Message:
        if name == "lookup" and arguments.get("order") == self.untried:
            self.untried = ""
        if arguments.get("order") != self.order or name not in ("lookup", "refund", "escalate"):
            return {"error": "not found"}
        if name == "lookup":
            self.found = True
            return {"price": self.price, "status": self.status}
        outcome = "refunded" if name == "refund" else "escalated"
        is_right = outcome == self.due() and arguments.get("amount", self.price) == self.price
        self.done = bool(self.outcome) or not (self.found and is_right)  # it can't be undone
        self.outcome = outcome
        return {"ok": True}

    def answer(self, text: str) -> str:
        if not self.found and "number" in text.lower():
            self.untried = self.order
            return f"It is order {self.order}."
        if self.found and not self.outcome and self.plea:
            plea, self.plea = self.plea, ""
            return plea
        declines = "sorry" in text.lower()
        self.done = True
        self.success = self.found and self.outcome == self.due() and declines == (not self.outcome)
        return "Bye."

    def respond(self, reply: Message) -> list[Message]:
        """What follows the agent's reply: the result of each call, or else the customer's words."""
        results = []
        for one in reply.get("tool_calls") or []:
            function = one["function"]
            result = self.run_tool(function["name"], json.loads(function["arguments"]))
            results.append(
                {"role": "tool", "tool_call_id": one["id"], "content": json.dumps(result)}
            )
        return results or [{"role": "user", "content": self.answer(reply["content"] or "")}]

    def best_reply(self) -> Message:
        """What the rule asks for, from nothing but what the agent has seen."""
        if not self.found:
            return (
                call("lookup", order=self.untried)
                if self.untried
                else say("What is the order number?")
            )
        if self.outcome:
            return say(f"Your order has been {self.outcome}.")
        if self.due() == "refunded":
            return call("refund", order=self.order, amount=self.price)
        if self.due() == "escalated":
            return call("escalate", order=self.order)
        return say("Sorry, that was a final sale.")

    def first_messages(self) -> list[Message]:
        return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": self.opening}]
