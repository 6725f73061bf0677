"""A part of BFCL that is small enough to train on two cores (bfcl_trading.yaml).

It has the first two requests of each task that begins with trading alone. The tools keep their
names and types, but lose their descriptions. BFCL's own loop and checker do the rest.

    python3 bfcl_trading.py --tasks > tasks.jsonl
    python3 bfcl_trading.py --logs > logs.jsonl    # BFCL's answers to the training tasks
"""

import ast
import contextlib
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import bfcl_agent
from bfcl_agent import ENTRIES, TRUTHS
from openai.types.chat import ChatCompletion

N_REQUESTS = 2
TRADING = next(e["function"] for e in ENTRIES.values() if e["involved_classes"] == ["TradingBot"])
PARAMETERS = {tool["name"]: tool["parameters"] for tool in TRADING}


def brief_tool(name: str) -> dict[str, Any]:
    properties = {
        key: {word: schema[word] for word in ("type", "items") if word in schema}
        for key, schema in PARAMETERS[name]["properties"].items()
    }
    for schema in properties.values():
        if schema["type"] == "float":  # to which BFCL would add a description
            schema["type"] = "number"
    return {"name": name, "parameters": PARAMETERS[name] | {"properties": properties}}


def shorten_tasks() -> dict[str, str]:
    """Cuts down BFCL's tasks in place. Returns the splits of those that are part of ours."""
    kept = []
    for task_id, entry in ENTRIES.items():
        truth = TRUTHS[task_id] = TRUTHS[task_id][:N_REQUESTS]
        entry["question"] = entry["question"][:N_REQUESTS]
        entry["function"] = [brief_tool(name) for name in PARAMETERS]
        if all(call.partition("(")[0] in PARAMETERS for calls in truth for call in calls):
            kept.append(task_id)
    return {task_id: "test" if i % 3 == 2 else "train" for i, task_id in enumerate(kept)}


def right_replies(task_id: str) -> Iterator[dict[str, Any]]:
    for calls in TRUTHS[task_id]:
        for number, text in enumerate(calls):
            call: Any = ast.parse(text, mode="eval").body
            values = dict(zip(PARAMETERS[call.func.id]["properties"], call.args, strict=False))
            values |= {keyword.arg: keyword.value for keyword in call.keywords}
            arguments = json.dumps({key: ast.literal_eval(node) for key, node in values.items()})
            function = {"name": call.func.id, "arguments": arguments}
            yield {"tool_calls": [{"id": str(number), "type": "function", "function": function}]}
        yield {"content": "Done."}


def log_of(task_id: str) -> str:
    """Plays the task with the right replies in place of a model's."""
    replies, request = right_replies(task_id), {}

    def answer(**body: Any) -> tuple[ChatCompletion, float]:
        request.update(body)  # BFCL goes on adding to these messages
        choice = {"message": {"role": "assistant"} | next(replies)}
        usage = {"prompt_tokens": 0, "completion_tokens": 0}
        return ChatCompletion.construct(choices=[choice], usage=usage), 0

    os.environ.setdefault("OPENAI_API_KEY", "unused")
    handler = bfcl_agent.new_handler()
    handler.generate_with_backoff = answer
    if not bfcl_agent.is_won(handler, task_id):
        sys.exit(f"BFCL's own answers lose {task_id}")
    log = {"messages": request["messages"], "tools": request["tools"]}
    return json.dumps(log, default=lambda message: message.to_dict())


def main() -> None:
    splits = shorten_tasks()
    if sys.argv[1:] == ["--tasks"]:
        for task_id, split in splits.items():
            print(json.dumps({"id": task_id, "split": split}))
    elif sys.argv[1:] == ["--logs"]:
        with contextlib.redirect_stdout(sys.stderr):  # BFCL prints each step
            logs = [log_of(task_id) for task_id, split in splits.items() if split == "train"]
        print("\n".join(logs))
    else:
        bfcl_agent.main()


if __name__ == "__main__":
    main()
