"""tau-bench's retail shop, played by its own tool-calling agent and scored by its own check.

    python3 tau_bench_agent.py --tasks > tasks.jsonl
    hairpin check "agent:python3 tau_bench_agent.py" task_file=tasks.jsonl replay=true

The customer is a script, which is easier to serve than the benchmark's. For the benchmark's own,
add --customer MODEL, and give that model's address as other_models.
"""

import argparse
import json
import sys

from tau_bench.agents.tool_calling_agent import ToolCallingAgent
from tau_bench.envs import get_env
from tau_bench.envs.user import load_user

SPLITS = {"train": "train", "validation": "dev", "test": "test"}


class ScriptedCustomer:
    """Says all that it wants at once, agrees to each question, and leaves when there is none."""

    def reset(self, instruction: str) -> str:
        return f"Hello. These notes say who I am and what I want: {instruction}"

    def step(self, content: str | None) -> str:
        return "Yes, please go ahead." if "?" in (content or "") else "###STOP###"

    def get_total_cost(self) -> float:
        return 0


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", action="store_true", help="print the file of tasks")
    parser.add_argument("--customer", metavar="MODEL", help="the model that plays the customer")
    options = parser.parse_args()
    shops = {
        split: get_env("retail", "human", "", task_split=theirs, task_index=0)
        for split, theirs in SPLITS.items()
    }
    if options.tasks:
        for split, shop in shops.items():
            for index in range(len(shop.tasks)):
                print(json.dumps({"id": f"{split}-{index}", "split": split, "index": index}))
        return
    for line in sys.stdin:
        task = json.loads(line)
        shop = shops[task["split"]]
        model = options.customer
        shop.user = load_user("llm", model, "openai") if model else ScriptedCustomer()
        agent = ToolCallingAgent(shop.tools_info, shop.wiki, model="gpt-4o", provider="openai")
        print(json.dumps({"reward": agent.solve(shop, task["index"]).reward}))


if __name__ == "__main__":
    main()
