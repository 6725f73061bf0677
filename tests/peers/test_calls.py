"""Tool calls, against the real templates that TRL ships and transformers' parser of replies."""

import json
import os
import random
import re
from itertools import takewhile

import pytest
from jinja2 import TemplateError
from programs import results, run
from transformers.utils.chat_parsing import parse_response
from transformers.utils.chat_template_utils import render_jinja_template
from trl import chat_template_utils

# A syntax, the token that ends its turns, and the templates that write it.
SYNTAXES = {
    "hermes": ("<|im_end|>", "qwen2_5 qwen3 qwen3_instruct_2507"),
    "qwen3.5": ("<|im_end|>", "qwen3_5_think qwen3_5_nothink qwen3_coder"),
    "qwen3.6": ("<|im_end|>", "qwen3_6 qwen3_8 qwen3_coder_next"),
    "qwen3-coder-repr": ("<|im_end|>", "qwen3_coder_v2"),
    "nemotron": ("<|im_end|>", "nemotron_3_nano nemotron_3_super"),
    "lfm3": ("<|im_end|>", "lfm3"),
    "llama3": ("<|eot_id|>", "llama3_1 llama3_2"),
    "mistral": ("</s>", "mistral_large_4 mistral_medium_3_5"),
    "mistral-nemo": ("</s>", "mistral_nemo"),
    "mistral-7b": ("</s>", "mistral_7b_v0_3"),
    "gemma4": ("<turn|>", "gemma4 gemma4_v2 gemma4_v9"),
    "gemma4-null": ("<turn|>", "gemma4_v5 gemma4_v10"),
    "lfm": ("<|im_end|>", "lfm2_v2 lfm2_2_5_v3"),
    "lfm-unescaped": ("<|im_end|>", "lfm2_2_5"),
    "lfm-double-quoted": ("<|im_end|>", "lfm2_2_5_vl_v2"),
}

# Each response template, and a chat template whose replies it is for.
RESPONSES = {
    "qwen3": "qwen3",
    "qwen3_5": "qwen3_5_nothink",
    "glm4moe": "glm4moe",
    "laguna": "laguna",
    "llama3": "llama3_1",
    "gptoss": "gptoss",
    "lfm2_2_5": "lfm2_2_5",
    "lfm2_2_5_v3": "lfm2_2_5_v3",
    "nemotron_3": "nemotron_3_nano",
    "olmo3": "olmo3_instruct",
    "minicpm5": "minicpm5",
    "gemma4": "gemma4_v5",
    "deepseekv3": "deepseekv3",
    "deepseekv3_v5": "deepseekv3_v5",
    "deepseek_r1_distill": "deepseek_r1_distill",
}
N_EXAMPLES = int(os.environ.get("HAIRPIN_EXAMPLES", "30"))


def ask(*questions):
    return results(run("tests/test_chat_syntax", "--serve", lines=questions))


def render_reply(name, message, tools=None):
    """What the template writes for the message, after the prompt that would ask for it."""
    source = (chat_template_utils._CHAT_TEMPLATES_DIR / f"{name}.jinja").read_text()
    question = [{"role": "user", "content": "Go."}]
    options = {"chat_template": source, "tools": tools, "bos_token": "", "eos_token": "</s>"}
    [prompt], _ = render_jinja_template([question], add_generation_prompt=True, **options)
    [whole], _ = render_jinja_template([[*question, message]], **options)
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(prompt, whole, strict=False))
    shared = whole[: len(list(pairs))]
    # A prompt may open a thought that the reply lacks, with a tag that starts like the reply's.
    return whole[len(re.sub(r"<[|t]?$", "", shared)) :]


def functions(message):
    """As text, in which 1 differs from True and from 1.0."""
    calls = [call["function"] for call in message.get("tool_calls", [])]
    return json.dumps(calls, sort_keys=True)


def with_calls(calls, content=""):
    return {"role": "assistant", "content": content, "tool_calls": calls}


def without_end(text, end):
    return text.rstrip("\n").removesuffix(end)


@pytest.mark.parametrize(
    ("syntax", "template"),
    [(syntax, name) for syntax, (_, names) in SYNTAXES.items() for name in names.split()],
)
def test_calls_survive_the_real_template(syntax, template):
    end = SYNTAXES[syntax][0]
    [one, two, examples] = ask(
        {"ask": "probe", "n": 1},
        {"ask": "probe", "n": 2},
        {"ask": "examples", "syntax": syntax, "n": N_EXAMPLES},
    )
    try:
        probe, text = two, render_reply(template, two)
    except TemplateError:
        probe, text = one, render_reply(template, one)
    assert ask({"ask": "find", "text": without_end(text, end), "message": probe}) == [syntax]

    questions = []
    for example in examples:
        text = render_reply(template, with_calls(example["calls"]), example["tools"])
        assert example["text"] in text
        text = without_end(text, end)
        questions.append(
            {"ask": "parse", "syntax": syntax, "text": text, "tools": example["tools"]}
        )
    for example, message in zip(examples, ask(*questions), strict=True):
        assert functions(message) == functions(with_calls(example["calls"]))


def expected_message(text, template, tools):
    """Where transformers gives no usable message, all is content."""
    try:
        message = parse_response(text, template, prefix="", tools=tools)
    except ValueError:
        return {"content": text}
    calls = [call["function"] for call in message.get("tool_calls", [])]
    if all(isinstance(call, dict) and isinstance(call.get("arguments"), dict) for call in calls):
        return message
    return {"content": text}


def test_every_response_template_is_covered():
    shipped = {
        name.removesuffix("_template")
        for name, value in vars(chat_template_utils).items()
        if isinstance(value, dict) and "fields" in value
    }
    assert shipped == set(RESPONSES)


@pytest.mark.parametrize("name", RESPONSES)
def test_response_template_agrees_with_transformers(name):
    template = getattr(chat_template_utils, f"{name}_template")
    syntax = "llama3" if name == "llama3" else "hermes"
    [examples] = ask({"ask": "examples", "syntax": syntax, "n": N_EXAMPLES})
    cuts = random.Random(0)
    questions = []
    for example in examples:
        tools = example["tools"]
        thought = {"reasoning_content": "Hm.", "thinking": "Hm."}
        for call in example["calls"] if name.startswith("deepseek") else []:
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        plain = {"role": "assistant", "content": "It's so. " * cuts.choice([1, 600])}
        for message in (with_calls(example["calls"]) | thought, plain):
            whole = render_reply(RESPONSES[name], message, tools)
            for text in (whole, whole[: cuts.randrange(len(whole))]):
                questions.append(
                    {"ask": "parse", "template": template, "text": text, "tools": tools}
                )

    n_with_calls = 0
    for question, message in zip(questions, ask(*questions), strict=True):
        text = question["text"]
        expected = expected_message(text, template, question["tools"])
        assert functions(message) == functions(expected), text
        assert message["content"] == expected.get("content", "").strip(), text
        reasoning = expected.get("reasoning_content", expected.get("thinking"))
        assert message.get("reasoning_content") == reasoning, text
        n_with_calls += "tool_calls" in message
    assert n_with_calls >= N_EXAMPLES / 3 or "tool_calls" not in template["fields"]


NAMED = {"function": {"name": "f", "arguments": "{content}"}}
TAGS = {
    "tag_pattern": r"(?P<key>\w)(?P<kind>[=:?~])(?P<value>\S*)",
    "merge_duplicates": True,
    "value_parser_by": {
        "group": "kind",
        "parsers": {":": {"name": "int"}, "?": {"name": "bool"}, "~": {"name": "float"}},
    },
}


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ({"content": "kv-lines", "transform": NAMED}, " a : 3.0\nb: 1e2\nc: TRUE\nnone\nd: x: y"),
        (
            {"content": "xml-inline", "content_args": TAGS, "transform": NAMED},
            "a=1 b:+07 b:2 c?1 d~.5",
        ),
        (
            {
                "content": "python-call-list",
                "transform_each": True,
                "transform": {"function": {"name": "{name}", "arguments": "{arguments}"}},
            },
            """[f(a='1', b=[None, true], d={"k": -2.5e3}), g.h()]""",
        ),
    ],
)
def test_parsers_that_no_shipped_template_uses(field, text):
    types = {"a": "integer", "b": "number", "c": "boolean"}
    schema = {"properties": {key: {"type": name} for key, name in types.items()}}
    tools = [{"function": {"name": "f", "parameters": schema}}]
    field = field | {"repeats": "transform_each" not in field}
    template = {"start_anchor": "x", "fields": {"tool_calls": field}}
    [message] = ask({"ask": "parse", "template": template, "text": text, "tools": tools})
    assert functions(message) == functions(parse_response(text, template, prefix="", tools=tools))
