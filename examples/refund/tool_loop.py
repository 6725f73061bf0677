"""An ordinary tool loop, which knows nothing of hairpin: python3 tool_loop.py [URL [CUSTOMERS]]"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from openai import OpenAI
from shop import SPLITS, TOOLS, Desk

client = OpenAI(
    base_url=sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000/v1", api_key="none"
)
customers = SPLITS["test"][: int(sys.argv[2]) if sys.argv[2:] else None]


def serve(customer: int) -> bool:
    desk = Desk.open(customer)
    messages: list[Any] = desk.first_messages()
    tools: list[Any] = TOOLS
    for _ in range(8):
        completion = client.chat.completions.create(
            model="refund", messages=messages, tools=tools, temperature=0.4, max_tokens=64
        )
        reply = completion.choices[0].message.model_dump()
        messages += [reply, *desk.respond(reply)]
        if desk.done:
            break
    return desk.success


with ThreadPoolExecutor(16) as pool:
    print(
        f"{sum(pool.map(serve, customers))} of {len(customers)} customers were served by the rule"
    )
