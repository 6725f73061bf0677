"""BFCL's multi-turn tasks, played by its own loop and scored by its own checker.

    python3 bfcl_agent.py --tasks > tasks.jsonl
    hairpin check "agent:python3 bfcl_agent.py" task_file=tasks.jsonl replay=true

BFCL carries out the model's calls with Python's eval, so leave hairpin's `constrain` on.
"""

import copy
import json
import sys
from typing import Any

from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_utils
from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker
from bfcl_eval.model_handler.api_inference.openai_completion import OpenAICompletionsHandler
from bfcl_eval.utils import load_dataset_entry, load_ground_truth_entry

CATEGORY = "multi_turn_base"
ENTRIES = {entry["id"]: entry for entry in load_dataset_entry(CATEGORY)}
TRUTHS = {entry["id"]: entry["ground_truth"] for entry in load_ground_truth_entry(CATEGORY)}


def forget_worlds() -> None:
    """BFCL keeps each task's world in a global variable, since it plays a task only once."""
    names = vars(multi_turn_utils)
    for name in [name for name in names if name.endswith("_instance")]:
        del names[name]


def new_handler() -> Any:
    return OpenAICompletionsHandler("gpt-4o", 0, "gpt-4o-FC", is_fc_model=True)


def is_won(handler: Any, task_id: str) -> bool:
    forget_worlds()
    turns, _ = handler.inference(copy.deepcopy(ENTRIES[task_id]), False, True)
    if len(turns) != len(TRUTHS[task_id]):
        return False  # BFCL stopped a turn that went on too long
    calls = [
        [handler.decode_execute(step, False) for step in steps if isinstance(step, list)]
        for steps in turns
    ]
    return bool(
        multi_turn_checker(calls, TRUTHS[task_id], ENTRIES[task_id], CATEGORY, "m")["valid"]
    )


def main() -> None:
    if sys.argv[1:] == ["--tasks"]:
        for task_id, entry in ENTRIES.items():
            print(json.dumps({"id": task_id, "kind": "+".join(sorted(entry["involved_classes"]))}))
        return
    handler = new_handler()
    for line in sys.stdin:
        print(json.dumps({"reward": is_won(handler, json.loads(line)["id"])}))


if __name__ == "__main__":
    main()
