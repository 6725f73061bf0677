"""`hairpin serve` under the real openai and anthropic packages."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from typing import Literal

import anthropic
import openai
import pydantic
import pytest
import torch
import transformers
from programs import BUILD, FIXTURES, hairpin, run
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

MODEL = FIXTURES / "llama"
KEY = "sk-0123456789abcdef"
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
FLAT_TOOLS = [{"type": "function", **tool["function"]} for tool in TOOLS]
ANTHROPIC_TOOLS = [{"name": t["name"], "input_schema": t["parameters"]} for t in FLAT_TOOLS]


class Order(pydantic.BaseModel):
    size: Literal["groß", "klein"]
    is_paid: bool


@contextmanager
def serving(*arguments, key=KEY):
    command = [BUILD / "hairpin", "serve", *arguments, "--port", "0", "--json", "threads=1"]
    env = os.environ | {"HAIRPIN_API_KEY": key}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            http_client = openai.DefaultHttpxClient(trust_env=False)
            yield openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, http_client=http_client)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client():
    with serving(MODEL, "kernels=portable") as client:
        yield client


@pytest.fixture(scope="module")
def thinker():
    with serving(MODEL, "chat_format=qwen3", "thinking=true", "thinking_tokens=9") as client:
        yield client


@pytest.fixture(scope="module")
def peer():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(MODEL)


def as_anthropic(client, key=KEY):
    return anthropic.Anthropic(
        base_url=str(client.base_url).removesuffix("v1/"),
        api_key=key,
        max_retries=0,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
    )


def validate(kind, value):
    """The SDKs build their objects without checking them."""
    pydantic.TypeAdapter(kind).validate_python(value.to_dict())


def create(client, messages=HI, **parameters):
    return client.chat.completions.create(model="any", messages=messages, **parameters)


def essence(choice):
    calls = choice.message.tool_calls or []
    return (
        getattr(choice.message, "reasoning_content", None),
        choice.message.content or "",
        [(call.function.name, call.function.arguments) for call in calls],
        [(token.bytes, token.logprob) for token in choice.logprobs.content],
        choice.finish_reason,
    )


def test_models(client):
    [model] = client.models.list()
    assert model.id.startswith("<withheld:") and model.id.endswith(f">/{MODEL.name}")
    assert client.models.retrieve(model.id).id == model.id
    [same] = as_anthropic(client).models.list()
    validate(anthropic.types.ModelInfo, same)
    assert same.id == model.id


def test_greedy_reply_is_that_of_transformers(client, peer):
    model, tokenizer = peer
    ids = tokenizer.apply_chat_template(HI, add_generation_prompt=True)["input_ids"]
    completion = create(client, temperature=0, max_tokens=8, logprobs=True)
    openai.types.chat.ChatCompletion.model_validate(completion.to_dict())
    assert completion.usage.prompt_tokens == len(ids)
    assert len(completion.choices[0].logprobs.content) == 8
    for token in completion.choices[0].logprobs.content:
        logits = model(torch.tensor([ids])).logits[0, -1, : len(tokenizer)]
        logp, best = logits.log_softmax(-1).max(-1)
        assert token.logprob == pytest.approx(logp.item(), abs=1e-3)
        assert bytes(token.bytes).decode(errors="replace") == tokenizer.decode([best])
        ids.append(best.item())


def token_ids(tokenizer):
    """By their bytes, since half a character has no text."""
    letters = {letter: byte for byte, letter in bytes_to_unicode().items()}
    return {bytes(map(letters.get, token)): id for token, id in tokenizer.get_vocab().items()}


@pytest.mark.parametrize(
    "cut",
    [{"top_k": 3}, {"top_p": 0.15}, {"min_p": 0.3}, {"top_k": 6, "top_p": 0.65, "min_p": 0.1}],
    ids=str,
)
@torch.no_grad()
def test_sampling_is_that_of_transformers(client, peer, cut):
    """The first tokens of many choices are just those that its processors leave."""
    model, tokenizer = peer
    ids = torch.tensor([tokenizer.apply_chat_template(HI, add_generation_prompt=True)["input_ids"]])
    processors = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(1.3),
            transformers.TemperatureLogitsWarper(1.5),
            transformers.TopKLogitsWarper(cut.get("top_k", len(tokenizer))),
            transformers.TopPLogitsWarper(cut.get("top_p", 1.0)),
            transformers.MinPLogitsWarper(cut.get("min_p", 0.0)),
        ]
    )
    [kept] = processors(ids, model(ids).logits[:, -1, : len(tokenizer)]).isfinite()
    more = cut | {"repetition_penalty": 1.3}
    completion = create(
        client, temperature=1.5, n=128, seed=1, max_tokens=1, logprobs=True, extra_body=more
    )
    by_bytes = token_ids(tokenizer)
    drawn = {by_bytes[bytes(choice.logprobs.content[0].bytes)] for choice in completion.choices}
    assert len(drawn) > 1
    assert drawn == set(kept.nonzero().flatten().tolist())


@torch.no_grad()
def test_penalties_and_top_logprobs(client, peer):
    model, tokenizer = peer
    prompt = tokenizer.apply_chat_template(HI, add_generation_prompt=True)["input_ids"]
    completion = create(
        client,
        temperature=0.5,
        seed=1,
        max_tokens=12,
        presence_penalty=-1,
        frequency_penalty=-0.5,
        top_logprobs=5,
        extra_body={"repetition_penalty": 1.2},
    )
    validate(openai.types.chat.ChatCompletion, completion)
    by_bytes, reply = token_ids(tokenizer), []
    for token in completion.choices[0].logprobs.content:
        ids = torch.tensor([prompt + reply])
        logits = model(ids).logits[:, -1, : len(tokenizer)]
        [logits] = transformers.RepetitionPenaltyLogitsProcessor(1.2)(ids, logits)
        counts = torch.tensor(reply, dtype=torch.long).bincount(minlength=len(tokenizer))
        logp = ((logits + 1 * (counts > 0) + 0.5 * counts) / 0.5).log_softmax(-1)
        best = logp.topk(5)
        assert [by_bytes[bytes(top.bytes)] for top in token.top_logprobs] == best.indices.tolist()
        listed = [top.logprob for top in token.top_logprobs]
        assert listed == pytest.approx(best.values.tolist(), abs=1e-3)
        reply.append(by_bytes[bytes(token.bytes)])
        assert token.logprob == pytest.approx(logp[reply[-1]].item(), abs=1e-3)
    assert len(reply) == 12 > len(set(reply))


@pytest.mark.parametrize(
    "parameters",
    [{"stop": ["e", "an"]}, {"tools": TOOLS}, {"tools": TOOLS, "tool_choice": "required"}],
    ids=["stop", "auto", "required"],
)
@pytest.mark.parametrize("server", ["client", "thinker"])
def test_stream_adds_up_to_the_whole(request, server, parameters):
    client = request.getfixturevalue(server)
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


# ---- The other two APIs, which must say what Chat Completions says ----


def said_in_chat(completion):
    [choice] = completion.choices
    message, usage = choice.message, completion.usage
    calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]
    thought = getattr(message, "reasoning_content", "")
    return thought, message.content or "", calls, usage.prompt_tokens, usage.completion_tokens


def said_in_response(response):
    items, usage = response.output, response.usage
    calls = [(i.name, json.loads(i.arguments)) for i in items if i.type == "function_call"]
    thought = "".join(item.content[0].text for item in items if item.type == "reasoning")
    return thought, response.output_text, calls, usage.input_tokens, usage.output_tokens


def said_in_message(message):
    blocks, usage = message.content, message.usage
    calls = [(block.name, block.input) for block in blocks if block.type == "tool_use"]
    thought = "".join(block.thinking for block in blocks if block.type == "thinking")
    text = "".join(block.text for block in blocks if block.type == "text")
    return thought, text, calls, usage.input_tokens, usage.output_tokens


SEEDED = {"model": "any", "extra_body": {"seed": 5, "temperature": 1}}


def respond(client, **parameters):
    """Whole, after checking that the stream says the same."""
    whole = client.responses.create(**SEEDED, **parameters)
    validate(openai.types.responses.Response, whole)
    events = list(client.responses.create(**SEEDED, **parameters, stream=True))
    for event in events:
        validate(openai.types.responses.ResponseStreamEvent, event)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].type == f"response.{whole.status}"
    assert said_in_response(events[-1].response) == said_in_response(whole)
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output
    for index, item in enumerate(done):
        deltas = [e.delta for e in events if e.type.endswith(".delta") and e.output_index == index]
        is_call = item.type == "function_call"
        assert "".join(deltas) == (item.arguments if is_call else item.content[0].text)
    with client.responses.stream(**SEEDED, **parameters) as stream:
        stream.until_done()  # which raises if the events are out of order
    return whole


def send_message(client, **parameters):
    """Likewise."""
    messages = as_anthropic(client).messages
    whole = messages.create(**SEEDED, **parameters)
    validate(anthropic.types.Message, whole)
    for event in messages.create(**SEEDED, **parameters, stream=True):
        validate(anthropic.types.RawMessageStreamEvent, event)
    with messages.stream(**SEEDED, **parameters) as stream:
        streamed = stream.get_final_message()
    assert said_in_message(streamed) == said_in_message(whole)
    assert (streamed.stop_reason, streamed.stop_sequence) == (
        whole.stop_reason,
        whole.stop_sequence,
    )
    return whole


def chat(client, messages, **parameters):
    return client.chat.completions.create(messages=messages, **SEEDED, **parameters)


@pytest.mark.parametrize("server", ["client", "thinker"])
def test_text_is_the_same_through_each_api(request, server):
    client = request.getfixturevalue(server)
    said = said_in_chat(chat(client, [{"role": "system", "content": "Be"}, *HI], max_tokens=40))
    assert said[1] and bool(said[0]) == (server == "thinker")
    response = respond(client, instructions="Be", input=HI[0]["content"], max_output_tokens=40)
    assert said_in_response(response) == said
    assert response.incomplete_details.reason == "max_output_tokens"
    message = send_message(client, system="Be", messages=HI, max_tokens=40)
    assert (said_in_message(message), message.stop_reason) == (said, "max_tokens")

    stop = next(letter for letter in said[1][3:] if letter.isascii() and letter.isalpha())
    stopped = send_message(client, system="Be", messages=HI, max_tokens=40, stop_sequences=[stop])
    assert said_in_message(stopped)[:2] == (said[0], said[1].partition(stop)[0])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", stop)


@pytest.mark.parametrize("server", ["client", "thinker"])
def test_tool_loop_is_the_same_through_each_api(request, server):
    """Each client sends back what it got, thoughts too, and all three prompts stay alike."""
    client = request.getfixturevalue(server)
    messages, items, turns = list(HI), list(HI), list(HI)
    for _ in range(2):
        completion = chat(client, messages, tools=TOOLS, tool_choice="required")
        said, reply = said_in_chat(completion), completion.choices[0].message
        assert said[2]
        messages += [reply]
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in reply.tool_calls
        ]

        asked = {"input": items, "tools": FLAT_TOOLS, "tool_choice": "required"}
        assert client.responses.input_tokens.count(**asked).input_tokens == said[3]
        response = respond(client, **asked)
        assert (said_in_response(response), response.status) == (said, "completed")
        items += response.output
        items += [
            {"type": "function_call_output", "call_id": item.call_id, "output": "ok"}
            for item in response.output
            if item.type == "function_call"
        ]

        asked = {"messages": turns, "tools": ANTHROPIC_TOOLS, "tool_choice": {"type": "any"}}
        counted = as_anthropic(client).messages.count_tokens(model="any", **asked)
        assert counted.input_tokens == said[3]
        message = send_message(client, max_tokens=2000, **asked)
        assert (said_in_message(message), message.stop_reason) == (said, "tool_use")
        answers = [
            {"type": "tool_result", "tool_use_id": block.id, "content": "ok"}
            for block in message.content
            if block.type == "tool_use"
        ]
        turns += [{"role": "assistant", "content": message.content}]
        turns += [{"role": "user", "content": answers}]


def test_anthropic_s_tool_runner_does_without_a_stored_thread(client):
    sizes = []

    @anthropic.beta_tool
    def order(size: Literal["groß", "klein"]) -> str:
        """Orders one."""
        sizes.append(size)
        return "ok"

    runner = as_anthropic(client).beta.messages.tool_runner(
        model="any",
        messages=HI,
        max_tokens=200,
        tools=[order],
        tool_choice={"type": "tool", "name": "order"},
        max_iterations=2,
    )
    first, second = (message.usage.input_tokens for message in runner)
    assert sizes and second > first


def test_responses_give_logprobs(client):
    tokens = chat(client, HI, max_tokens=5, top_logprobs=2).choices[0].logprobs.content
    include = ["message.output_text.logprobs"]
    response = respond(client, input=HI, max_output_tokens=5, top_logprobs=2, include=include)
    given = response.output[0].content[0].logprobs
    assert [token.to_dict() for token in given] == [token.to_dict() for token in tokens]


@pytest.mark.parametrize("server", ["client", "thinker"])
def test_sdks_parse_structured_output(request, server):
    client = request.getfixturevalue(server)
    completion = client.chat.completions.parse(messages=HI, response_format=Order, **SEEDED)
    order = completion.choices[0].message.parsed
    assert isinstance(order, Order)
    assert client.responses.parse(input=HI, text_format=Order, **SEEDED).output_parsed == order
    messages = as_anthropic(client).messages
    message = messages.parse(messages=HI, max_tokens=99, output_format=Order, **SEEDED)
    assert message.parsed_output == order


def test_reply_with_tools_and_a_schema_calls_or_fits(client):
    schema = {"type": "json_schema", "json_schema": {"schema": Order.model_json_schema()}}
    completion = create(client, tools=TOOLS, response_format=schema, n=32, seed=1, temperature=2)
    replies = [choice.message for choice in completion.choices]
    assert {bool(reply.tool_calls) for reply in replies} == {False, True}
    for reply in replies:
        assert not reply.content if reply.tool_calls else Order.model_validate_json(reply.content)


def test_thinking_follows_the_request(client, thinker):
    def n_thought(of, **parameters):
        usage = chat(of, HI, max_tokens=60, **parameters).usage
        return usage.completion_tokens_details.reasoning_tokens

    assert n_thought(thinker, reasoning_effort="high") == n_thought(thinker) > 9
    assert n_thought(thinker, reasoning_effort="none") == 0
    assert n_thought(client, reasoning_effort="high") == 0  # its template has no thoughts

    def thought(n):
        budget = {"type": "enabled", "budget_tokens": n}
        return said_in_message(send_message(thinker, messages=HI, max_tokens=60, thinking=budget))[
            0
        ]

    assert len(thought(3)) < len(thought(9)) < len(thought(30))
    cut = chat(thinker, HI, max_tokens=12)
    assert (cut.usage.completion_tokens, cut.choices[0].finish_reason) == (12, "length")


def train_on(log, stage_keys, *keys):
    """Into the folder `run` beside the log."""
    recipe = log.with_name("recipe.yaml")
    recipe.write_text(f"model: {MODEL}\nstages: [{{method: sft, data: {log}, {stage_keys}}}]\n")
    trained = run("hairpin", "train", recipe, "--out", log.with_name("run"), "threads=1", *keys)
    assert trained.returncode == 0, trained.stderr
    return trained.stdout


def test_run_thinks_as_it_was_taught(tmp_path):
    """Unlike random weights, these end their thought and their turn themselves."""
    reply = {"role": "assistant", "reasoning_content": "Hm, tea?", "content": "Yes."}
    log = tmp_path / "log.jsonl"
    log.write_text(json.dumps({"messages": [*HI, reply]}))
    train_on(log, "steps: 60, lr: 0.01", "thinking=true", "train=full")
    with serving(tmp_path / "run", "eval_temperature=0") as client:
        completion = create(client)
        with as_anthropic(client).messages.stream(
            model="any", messages=HI, max_tokens=99
        ) as stream:
            message = stream.get_final_message()
    assert said_in_chat(completion)[:2] == ("Hm, tea?", "Yes.")
    assert (said_in_message(message), message.stop_reason) == (said_in_chat(completion), "end_turn")


# ---- Keys, logs and errors ----


def test_key_is_needed(client, tmp_path):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key=KEY[:-1]).models.list()
    with pytest.raises(anthropic.AuthenticationError) as refusal:
        as_anthropic(client, KEY + "0").messages.create(model="any", messages=HI, max_tokens=1)
    pydantic.TypeAdapter(anthropic.types.ErrorResponse).validate_python(refusal.value.body)
    refused = run(
        "hairpin", "serve", tmp_path, "--host", "0.0.0.0", "--port", "0", HAIRPIN_API_KEY=""
    )
    assert refused.returncode == 2 and "HAIRPIN_API_KEY" in refused.stderr


def test_log_is_read_by_sft_and_blame(tmp_path):
    """Two attempts of two turns each, which part at the second."""
    log = tmp_path / "log.jsonl"
    thinking = ["chat_format=qwen3", "thinking=true", "thinking_tokens=4"]
    with serving(MODEL, "--record", log, *thinking) as client:
        for last in ("order", "cancel"):
            messages = [{"role": "user", "content": f"Order one for {KEY}"}]
            for name in ("order", last):
                choice = {"type": "function", "function": {"name": name}}
                reply = chat(client, messages, tools=TOOLS, tool_choice=choice).choices[0].message
                call_id = reply.tool_calls[0].id
                messages += [reply, {"role": "tool", "tool_call_id": call_id, "content": "ok"}]
    assert KEY not in log.read_text() and log.stat().st_mode & 0o077 == 0
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert len(lines) == 4 and all(line["response"]["reasoning_content"] for line in lines)
    lines[1]["success"], lines[3]["success"] = True, False
    log.write_text("".join(json.dumps(line) + "\n" for line in lines))

    won, lost = hairpin("blame", log)["episodes"]
    assert (won["line"], won["turns"], lost["line"], lost["pivot"]) == (2, 2, 4, 2)
    summary = train_on(log, "steps: 1", *thinking)
    assert "2 request(s) are repeated" in summary and "1 line(s) were lost" in summary


@pytest.mark.parametrize("stream", [False, True])
def test_errors_are_openai_s(client, stream):
    with pytest.raises(openai.BadRequestError) as refusal:
        create(client, logit_bias={"1": 5}, stream=stream)
    assert (refusal.value.param, refusal.value.code) == ("logit_bias", "unsupported_parameter")
    with pytest.raises(openai.APIStatusError) as refusal:
        create(client, [{"role": "user", "content": "x" * 2**24}], stream=stream)
    assert refusal.value.status_code == 413


def test_interrupt_breaks_off_a_stream():
    with serving(MODEL) as client:
        stream = create(client, temperature=0, n=8, stream=True)
        next(stream)
    with pytest.raises(Exception, match=r"incomplete|Connection"):
        list(stream)
