"""The help desk in the OpenAI Agents SDK: one agent hands each ticket off to one of two others."""

import json
import sys
from collections.abc import Callable

import desk
from agents import Agent, ModelSettings, Runner, function_tool

ONE_TOOL = ModelSettings(tool_choice="required", parallel_tool_calls=False)


def team(name: str, *tools: Callable[[int], str]) -> Agent:
    return Agent(
        name=name,
        instructions=desk.RULES,
        tools=[function_tool(tool) for tool in tools],
        model_settings=ONE_TOOL,
        tool_use_behavior="stop_on_first_tool",
    )


triage = Agent(
    name="triage",
    instructions=desk.RULES,
    handoffs=[
        team("billing", desk.refund, desk.invoice),
        team("shipping", desk.track, desk.cancel),
    ],
    model_settings=ONE_TOOL,
)

for line in sys.stdin:
    task = json.loads(line)
    Runner.run_sync(triage, task["ticket"])
    print(json.dumps({"reward": desk.score(task)}))
