"""Ollama, given a GGUF export's Modelfile, builds hairpin's prompts and reads the replies."""

import json
import os
import subprocess

import pytest
from exports import (
    FAMILIES,
    FAMILY_OF,
    FIXTURES,
    LOOP,
    PLAIN,
    TOOL_CHATS,
    TOOLS,
    Export,
    copy_fixture,
    edit_json,
    model_with_template,
    train,
)
from servers import LLAMA, free_port, post, running

OLLAMA = LLAMA / "ollama/bin/ollama"


class Ollama:
    def __init__(self, home):
        self.url = f"http://127.0.0.1:{free_port()}"
        self.variables = os.environ | {
            "HOME": str(home),
            "OLLAMA_MODELS": str(home / "models"),
            "OLLAMA_HOST": self.url,
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_MAX_LOADED_MODELS": "1",
        }

    def create(self, export):
        command = [OLLAMA, *export.command("ollama create")]
        subprocess.run(
            command, cwd=export.folder, env=self.variables, check=True, capture_output=True
        )

    def chat(self, chat, n_tokens=1, **more):
        options = {"num_predict": n_tokens, "num_thread": 1, "temperature": 0}
        body = chat | more | {"model": "agent", "stream": False, "options": options}
        return post(f"{self.url}/api/chat", **body)

    def render(self, chat):
        return self.chat(chat, _debug_render_only=True)["_debug_info"]["rendered_template"]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    server = Ollama(tmp_path_factory.mktemp("ollama"))
    with running([OLLAMA, "serve"], server.url, env=server.variables, stdout=subprocess.DEVNULL):
        yield server


def assert_prompts_alike(ollama, export):
    ollama.create(export)
    for chat in export.chats:
        ids = export.prompt_ids(chat)
        text = export.tokenizer.decode(ids, skip_special_tokens=False)
        assert ollama.render(chat) == text.removeprefix("<|begin_of_text|>")
        assert ollama.chat(chat)["prompt_eval_count"] == len(ids)


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, ollama, tmp_path):
    assert_prompts_alike(ollama, Export(train(FIXTURES / family, tmp_path), tmp_path / "out"))


@pytest.mark.parametrize("name", FAMILY_OF)
def test_published_template(name, ollama, tmp_path):
    trained = train(model_with_template(name, tmp_path), tmp_path)
    assert_prompts_alike(ollama, Export(trained, tmp_path / "out", "q8_0"))


def test_a_thought_is_kept_until_the_next_question(ollama, tmp_path):
    trained = train(model_with_template("qwen3_thinking_2507", tmp_path), tmp_path)
    export = Export(trained, tmp_path / "out")
    ollama.create(export)

    def with_thoughts(add):
        turns = [add(turn) if turn["role"] == "assistant" else turn for turn in PLAIN[:2] + LOOP]
        return {"messages": turns, "tools": TOOLS}

    inline = with_thoughts(lambda turn: turn | {"content": f"<think>Hm</think>{turn['content']}"})
    text = export.tokenizer.decode(export.prompt_ids(inline), skip_special_tokens=False)
    assert text.count("Hm") == 2
    assert ollama.render(with_thoughts(lambda turn: turn | {"thinking": "Hm"})) == text


def test_a_default_system_text_stays_text(ollama, tmp_path):
    text = 'a """\nPARAMETER seed 7\nSYSTEM """ {{ .Prompt }} `\\ é\u2028\t'
    base = copy_fixture("llama", tmp_path)
    template = json.loads((base / "tokenizer_config.json").read_text())["chat_template"]
    spelt = text.replace("\\", "\\\\").replace('"', "\\042").replace("{", "\\173")
    opening = "{{ '<|im_start|>system\\n" + spelt + "<|im_end|>\\n' }}"
    unless_given = "{% if messages[0].role != 'system' %}" + opening + "{% endif %}"
    edit_json(base / "tokenizer_config.json", chat_template=unless_given + template)
    export = Export(train(base, tmp_path), tmp_path / "out")
    assert text in export.tokenizer.decode(export.prompt_ids({"messages": PLAIN}))
    assert_prompts_alike(ollama, export)
    assert "seed" not in post(f"{ollama.url}/api/show", model="agent")["parameters"]


def test_a_trained_call_is_read_and_ends_the_turn(ollama, calls_refund):
    ollama.create(calls_refund)
    answer = ollama.chat(TOOL_CHATS[0], 100)
    [read] = answer["message"]["tool_calls"]
    assert (read["function"]["name"], read["function"]["arguments"]) == ("refund", {"sum": 2})
    assert (answer["message"]["content"], answer["done_reason"]) == ("", "stop")
