"""GGUF exports of runs, and conversations with the ids that hairpin gives them."""

import json
import os
import shlex
import shutil
import subprocess
from functools import cached_property

import torch
from servers import BUILD, ROOT
from tokenizers import AddedToken, Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

from tools.fixtures.chat_ids import TEMPLATES

FIXTURES = ROOT / "tests" / "fixtures"
FAMILIES = ["llama", "qwen2", "qwen3"]
# Published chat templates, and the family that each is tried on.
FAMILY_OF = {
    "llama3": "llama",
    "llama3_2": "llama",
    "qwen2_5": "qwen2",
    "qwen3": "qwen3",
    "qwen3_instruct_2507": "qwen3",
    "qwen3_thinking_2507": "qwen3",
}
RECIPE = """
env: household
teacher: expert
seed: 1
threads: 1
max_turns: 4
eval_tasks: 0
validations: 0
"""


def say(role, content, *calls):
    functions = [{"name": "refund", "arguments": arguments} for arguments in calls]
    tool_calls = [{"type": "function", "function": function} for function in functions]
    return {"role": role, "content": content} | ({"tool_calls": tool_calls} if calls else {})


def tool(name, description, **properties):
    """In the order of keys that llama.cpp and Ollama both keep."""
    schema = {"type": "object", "required": list(properties), "properties": properties}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("refund", 'Pay: "a, b" <now> & \\u003c 好', sum={"type": "number"}),
    tool("hold", "Wait.", why={"type": "string", "enum": ["a", "b"]}),
]
PLAIN = [
    say("user", " You see a mug 1 and a shelf 1234.\nIt's in the café, 你好 🙂\n"),
    say("assistant", "take mug 1 from desk 1"),
    say("user", "Nothing happens."),
]
LOOP = [
    say("user", "Two refunds, s'il vous plaît"),
    say("assistant", "", {"sum": 19.9, "why": "zerbrochen ☕\n\t\\"}, {"sum": 2}),
    say("tool", '{"ok": true}'),
    say("tool", "no"),
    say("assistant", "One more.", {"sum": 3}),
    say("tool", "\n 好 "),
]
SYSTEM = say("system", "Be kind.\n")
PLAIN_CHATS = [{"messages": messages} for messages in (PLAIN[:1], PLAIN, [SYSTEM, *PLAIN])]
TOOL_CHATS = [
    {"messages": messages, "tools": TOOLS} for messages in (LOOP[:1], LOOP[:4], [SYSTEM, *LOOP])
]


def run(program, *arguments, lines=(), kernels="portable"):
    """By default with the kernels that compute in fp32. Input and output are JSON lines."""
    done = subprocess.run(
        [BUILD / program, *arguments],
        input="".join(json.dumps(line) + "\n" for line in lines),
        env=os.environ | {"HAIRPIN_KERNELS": kernels},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def copy_fixture(family, folder):
    return shutil.copytree(FIXTURES / family, folder / "base")


def model_with_template(name, folder):
    """A random model with a published template, and widths that Q8_0 fits."""
    base, family = folder / "base", FAMILY_OF[name]
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "head_dim": 16}
    config = AutoConfig.from_pretrained(FIXTURES / family)
    config.update(sizes | {"vocab_size": 1000, "initializer_range": 0.15, "eos_token_id": None})
    torch.manual_seed(1)
    AutoModelForCausalLM.from_config(config).save_pretrained(base)
    shutil.copy(TEMPLATES / f"{name}.jinja", base / "chat_template.jinja")
    style = "llama" if family == "llama" else "qwen"
    tokenizer = Tokenizer.from_file(str(FIXTURES / "text" / f"{style}.json"))
    tags = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    tokenizer.save(str(base / "tokenizer.json"))
    special = {"bos_token": "<|begin_of_text|>"} if family == "llama" else {}
    (base / "tokenizer_config.json").write_text(json.dumps(special))
    return base


def train(model, folder, *keys, logs=None):
    """On the expert's episodes, or else on the conversations in the file `logs`."""
    stage = {"method": "sft", "steps": 2, "lr": 0.001}
    stage |= {"data": str(logs)} if logs else {"episodes": 2}
    (folder / "recipe.yaml").write_text(f"{RECIPE}stages: [{json.dumps(stage)}]\n")
    out = folder / "run"
    run("hairpin", "train", folder / "recipe.yaml", f"model={model}", *keys, "--out", out, "--json")
    return out


class Export:
    def __init__(self, trained, out, dtype="bf16"):
        run("hairpin", "export", trained, "--format=gguf", "--dtype", dtype, "--out", out, "--json")
        self.trained, self.folder, self.dtype = trained, out, dtype

    @cached_property
    def tokenizer(self):
        return Tokenizer.from_file(str(self.folder / "tokenizer.json"))

    @property
    def chats(self):
        has_tools = self.tokenizer.token_to_id("<|im_start|>") is not None
        return PLAIN_CHATS + (TOOL_CHATS if has_tools else [])

    def command(self, start):
        """The arguments of the model card's command that starts so."""
        lines = (self.folder / "README.md").read_text().splitlines()
        [line] = [line for line in lines if line.startswith(f"{start} ")]
        return shlex.split(line)[1:]

    def prompt_ids(self, chat):
        line = chat | {"messages": [*chat["messages"], say("assistant", "")]}
        return run("tests/render", self.folder, lines=[line])[0]["prompt"]
