"""A tiny Llama checkpoint with a SentencePiece tokenizer, from its prompts to its export."""

import json
import shutil

import pytest
from programs import FIXTURES, hairpin, results, run
from test_exports import assert_scores_alike, load
from test_serve import TOOLS, create, serving
from test_templates import CHATS, WITH_TOOLS, peer_ids, say, score
from transformers import AutoTokenizer

from tools.fixtures.chat_ids import TEMPLATES

HOLD = [say("user", "Wait <hold> here"), say("assistant", "<hold>on")]


def checkpoint(folder, layout):
    shutil.copytree(FIXTURES / "llama", folder)
    shutil.copy(FIXTURES / "text" / f"{layout}.json", folder / "tokenizer.json")
    return folder


@pytest.mark.parametrize("layout", ["llama2", "mistral", "gemma"])
@pytest.mark.parametrize("template", ["qwen2_5", "qwen3"])
def test_prompts_are_those_of_transformers(layout, template, tmp_path):
    model = checkpoint(tmp_path / "model", layout)
    shutil.copy(TEMPLATES / f"{template}.jinja", model / "chat_template.jinja")
    tokenizer = AutoTokenizer.from_pretrained(model)
    lines = [WITH_TOOLS[8], *({"messages": messages} for messages in [*CHATS, HOLD])]
    expected = [peer_ids(tokenizer, **line) for line in lines]
    assert score(model, lines) == expected

    # A reply that is encoded on its own has the ids that it has in the whole conversation.
    turns = [WITH_TOOLS[1], WITH_TOOLS[4], {"messages": HOLD}]
    for line, ours in zip(turns, results(run("tests/render", model, lines=turns)), strict=True):
        whole = peer_ids(tokenizer, **line, enable_thinking=False)
        end = len(whole) - whole[::-1].index(tokenizer.eos_token_id)
        assert ours["prompt"] + ours["reply"] == whole[:end]


def test_it_plays_trains_and_exports(tmp_path):
    model, trained = checkpoint(tmp_path / "model", "llama2"), tmp_path / "run"
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        "{env: household, eval_tasks: 1, max_turns: 30, threads: 1,"
        " stages: [{method: sft, episodes: 2, steps: 2, lr: 0.01}]}"
    )
    hairpin("train", recipe, f"model={model}", "--out", trained)
    out = tmp_path / "export"
    hairpin("export", trained, "--format", "hf", "--dtype", "fp32", "--out", out)
    assert_scores_alike(load(out), out, trained)


def test_served_calls_have_no_dummy_prefix(tmp_path):
    """After each tag, this layout allows a space that is no part of the reply."""
    with serving(checkpoint(tmp_path / "model", "llama2")) as client:
        options = {"tool_choice": "required", "parallel_tool_calls": False, "logprobs": True}
        choices = create(client, tools=TOOLS, n=32, seed=1, temperature=2, **options).choices
    spellings = [[bytes(token.bytes) for token in choice.logprobs.content] for choice in choices]
    assert any(b"" in tokens for tokens in spellings)
    for choice, tokens in zip(choices, spellings, strict=True):
        assert b"".join(tokens).startswith(b"<tool_call>\n{")
        [call] = choice.message.tool_calls
        assert json.loads(call.function.arguments)["size"] in ("groß", "klein")
