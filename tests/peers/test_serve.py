"""`hairpin serve` under the real openai package."""

import json
import signal
import subprocess
from contextlib import contextmanager

import openai
import pytest
import torch
from programs import BUILD, FIXTURES
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = FIXTURES / "llama"
HI = [{"role": "user", "content": "Hi, café"}]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {"size": {"type": "string", "enum": ["groß", "klein"]}},
                "required": ["size"],
            },
        },
    }
    for name in ("order", "cancel")
]


@contextmanager
def serving(*arguments):
    command = [BUILD / "hairpin", "serve", *arguments, "--port", "0", "--json", "threads=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            http_client = openai.DefaultHttpxClient(trust_env=False)
            yield openai.OpenAI(
                base_url=url, api_key="none", max_retries=0, http_client=http_client
            )
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client():
    with serving(MODEL, "kernels=portable") as client:
        yield client


def create(client, messages=HI, **parameters):
    return client.chat.completions.create(model="any", messages=messages, **parameters)


def essence(choice):
    calls = choice.message.tool_calls or []
    return (
        choice.message.content or "",
        [(call.function.name, call.function.arguments) for call in calls],
        [(token.bytes, token.logprob) for token in choice.logprobs.content],
        choice.finish_reason,
    )


def test_models(client):
    [model] = client.models.list()
    assert model.id.startswith("<withheld:") and model.id.endswith(f">/{MODEL.name}")
    assert client.models.retrieve(model.id).id == model.id


def test_greedy_reply_is_that_of_transformers(client):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer.apply_chat_template(HI, add_generation_prompt=True)["input_ids"]
    completion = create(client, temperature=0, max_tokens=8, logprobs=True)
    openai.types.chat.ChatCompletion.model_validate(completion.to_dict())
    assert completion.usage.prompt_tokens == len(ids)
    assert len(completion.choices[0].logprobs.content) == 8
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for token in completion.choices[0].logprobs.content:
        logits = model(torch.tensor([ids])).logits[0, -1, : len(tokenizer)]
        logp, best = logits.log_softmax(-1).max(-1)
        assert token.logprob == pytest.approx(logp.item(), abs=1e-3)
        assert bytes(token.bytes).decode(errors="replace") == tokenizer.decode([best])
        ids.append(best.item())


@pytest.mark.parametrize(
    "parameters",
    [{"stop": ["e", "an"]}, {"tools": TOOLS}, {"tools": TOOLS, "tool_choice": "required"}],
    ids=["stop", "auto", "required"],
)
def test_stream_adds_up_to_the_whole(client, parameters):
    parameters = parameters | {"n": 4, "seed": 7, "max_tokens": 200, "logprobs": True}
    whole = create(client, temperature=1, **parameters)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    usage = {"include_usage": True}
    for chunk in create(client, temperature=1, stream=True, stream_options=usage, **parameters):
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
        state.handle_chunk(chunk)
    streamed = state.current_completion_snapshot
    assert list(map(essence, streamed.choices)) == list(map(essence, whole.choices))
    assert streamed.usage == whole.usage


def test_tool_loop(client):
    """The weights are random, so some replies hold several calls."""
    first = create(client, tools=TOOLS, tool_choice="required", n=32, seed=1, temperature=2)
    message = max((choice.message for choice in first.choices), key=lambda m: len(m.tool_calls))
    assert len({call.id for call in message.tool_calls}) > 1
    for call in message.tool_calls:
        assert call.function.name in ("order", "cancel")
        assert json.loads(call.function.arguments) in ({"size": "groß"}, {"size": "klein"})
    answers = [{"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in message.tool_calls]
    second = create(client, [*HI, message, *answers], tools=TOOLS, max_tokens=1)
    assert second.usage.prompt_tokens > first.usage.prompt_tokens + 50

    single = create(
        client, tools=TOOLS, tool_choice="required", n=32, seed=1, parallel_tool_calls=False
    )
    assert {len(choice.message.tool_calls) for choice in single.choices} == {1}


@pytest.mark.parametrize("stream", [False, True])
def test_errors_are_openai_s(client, stream):
    with pytest.raises(openai.BadRequestError) as refusal:
        create(client, top_p=0.5, stream=stream)
    assert (refusal.value.param, refusal.value.code) == ("top_p", "unsupported_parameter")
    with pytest.raises(openai.APIStatusError) as refusal:
        create(client, [{"role": "user", "content": "x" * 2**24}], stream=stream)
    assert refusal.value.status_code == 413


def test_interrupt_breaks_off_a_stream():
    with serving(MODEL) as client:
        stream = create(client, temperature=0, n=8, stream=True)
        next(stream)
    with pytest.raises(Exception, match=r"incomplete|Connection"):
        list(stream)
