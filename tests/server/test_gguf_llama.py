"""llama-server, started as a GGUF export's card says, prompts, scores and stops as hairpin does.

HAIRPIN_TEST_RUN may name a finished run of SmolLM2-135M-Instruct, which saves training one.
"""

import json
import os
import random
from contextlib import contextmanager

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
    run,
    say,
    train,
)
from servers import llama_server, post

from tools.fixtures.real_model import MODEL

# Of the mean gap between log-probs, in nats. In bf16 and Q8_0, llama.cpp rounds activations too.
TOLERANCE = {"fp32": 0.001, "bf16": 0.05, "q8_0": 0.15}
N_SCORED = 48


@contextmanager
def serving(export):
    # With an fp32 cache, an fp32 export leaves only the order of sums to differ.
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    arguments = [*export.command("llama-server"), *exact, "--threads", "1", "--parallel", "1"]
    with llama_server(*arguments, cwd=export.folder) as url:
        yield url


def served_ids(url, chat):
    text = post(f"{url}/apply-template", **chat)["prompt"]
    ids = post(f"{url}/tokenize", content=text, add_special=True)["tokens"]
    reply = post(f"{url}/v1/chat/completions", **chat, max_tokens=1, logit_bias={"a": 100})
    assert reply["usage"]["prompt_tokens"] == len(ids)
    return ids


def force(url, prompt, token, n_predict=1):
    """The log-prob that it reports is from before the bias."""
    options = {"logit_bias": [[token, 1000]], "n_predict": n_predict, "temperature": 0}
    return post(f"{url}/completion", prompt=prompt, n_probs=1, **options)


def assert_scores_alike(url, export, name):
    messages = [*PLAIN, say("assistant", "go to shelf 12")]
    [ours] = run("hairpin", "score", export.trained, "threads=1", lines=[{"messages": messages}])
    ids, gaps = ours["tokens"], []
    for i in range(len(ids) - N_SCORED, len(ids)):
        # The server reports nothing for a token that is only a part of a character.
        if "\ufffd" in export.tokenizer.decode([ids[i]]):
            continue
        [theirs] = force(url, ids[:i], ids[i])["completion_probabilities"]
        assert theirs["id"] == ids[i]
        gaps.append(abs(theirs["logprob"] - ours["logprobs"][i - 1]))
    mean = sum(gaps) / len(gaps)
    print(f"{name} {export.dtype}: {len(gaps)} tokens, mean gap {mean:.5f}, max {max(gaps):.5f}")
    assert mean < TOLERANCE[export.dtype]


def assert_alike(export, name):
    with serving(export) as url:
        for chat in export.chats:
            assert served_ids(url, chat) == export.prompt_ids(chat)
        assert_scores_alike(url, export, name)
        ends = map(export.tokenizer.token_to_id, ["<|im_end|>", "<|eot_id|>"])
        [end_of_turn] = [token for token in ends if token is not None]
        assert force(url, [5, 6], end_of_turn, 3)["stop_type"] == "eos"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("mode", ["lora", "full"])
def test_family(family, mode, tmp_path):
    trained = train(FIXTURES / family, tmp_path, f"train={mode}", "stages.0.lr=0.01")
    for dtype in TOLERANCE:
        assert_alike(Export(trained, tmp_path / dtype, dtype), f"{family} {mode}")


@pytest.mark.parametrize("name", FAMILY_OF)
def test_published_template(name, tmp_path):
    trained = train(model_with_template(name, tmp_path), tmp_path)
    assert_alike(Export(trained, tmp_path / "out", "q8_0"), name)


def test_real_model(tmp_path):
    trained = os.environ.get("HAIRPIN_TEST_RUN") or train(MODEL, tmp_path)
    for dtype in TOLERANCE:
        assert_alike(Export(trained, tmp_path / dtype, dtype), MODEL)


def test_a_trained_call_is_read_and_ends_the_turn(calls_refund):
    with serving(calls_refund) as url:
        answer = post(f"{url}/v1/chat/completions", **TOOL_CHATS[0], max_tokens=100, temperature=0)
    [choice] = answer["choices"]
    [call] = choice["message"]["tool_calls"]
    assert call["function"] == {"name": "refund", "arguments": '{"sum": 2}'}
    assert (choice["message"]["content"], choice["finish_reason"]) == ("", "tool_calls")


@pytest.fixture(scope="module")
def with_more_stops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stops")
    base = copy_fixture("llama", folder)
    edit_json(base / "generation_config.json", eos_token_id=[0, 2, 70, 71])
    export = Export(train(base, folder, "eval_temperature=0.25"), folder / "out")
    with serving(export) as url:
        yield export, url


def test_every_stop_token_stops(with_more_stops):
    _, url = with_more_stops
    stops = [token for token in range(80) if force(url, [5], token, 2)["stop_type"] == "eos"]
    assert stops == [0, 2, 70, 71]


def test_it_samples_as_the_run_evaluated(with_more_stops):
    _, url = with_more_stops
    used = post(f"{url}/completion", prompt=[5], n_predict=1)["generation_settings"]
    keys = ["temperature", "top_k", "top_p", "min_p", "repeat_penalty"]
    assert [used[key] for key in keys] == [0.25, 0, 1, 0, 1]


def test_tools_that_the_server_rewrites(with_more_stops):
    """It drops "strict" before it renders the template. The manual gives this way round that."""
    export, url = with_more_stops
    tools = [tool | {"function": tool["function"] | {"strict": True}} for tool in TOOLS]
    chat = {"messages": LOOP, "tools": tools}
    assert served_ids(url, chat) == export.prompt_ids(chat | {"tools": TOOLS})
    verbatim = chat | {"chat_template_kwargs": {"tools": tools}}
    assert served_ids(url, verbatim) == export.prompt_ids(chat)


PIECES = ["the", "The", "agent", "'s", "'LL", "1", "2024", "٣", "é", "好", "🙂", ".", '{"', "_"]
PIECES += [" ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u3000", "\u00a0"]


@pytest.mark.parametrize("pre", ["gpt-2", "smollm", "qwen2", "llama-bpe", "dbrx"])
def test_pre_tokenizer(pre, tmp_path):
    is_llama = pre in ("llama-bpe", "dbrx")
    base = model_with_template("llama3" if is_llama else "qwen2_5", tmp_path)
    path = base / "tokenizer.json"
    digits = json.loads((FIXTURES / "text" / "digits.json").read_text())["pre_tokenizer"]
    if pre in ("gpt-2", "smollm"):
        edit_json(path, pre_tokenizer=digits if pre == "smollm" else digits["pretokenizers"][1])
    if pre == "dbrx":
        edit_json(path, model=json.loads(path.read_text())["model"] | {"ignore_merges": False})
    export = Export(train(base, tmp_path), tmp_path / "out")
    vocabulary = range(export.tokenizer.get_vocab_size(with_added_tokens=False))
    words = [export.tokenizer.decode([token]) for token in vocabulary]
    generator = random.Random(1)
    texts = ["".join(generator.choices(PIECES, k=12)) for _ in range(300)]
    with serving(export) as url:
        for text in texts + words:
            served = post(f"{url}/tokenize", content=text)["tokens"]
            assert served == export.tokenizer.encode(text).ids, text
