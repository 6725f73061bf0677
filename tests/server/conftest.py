import json

import pytest
from exports import TOOL_CHATS, Export, model_with_template, say, train


@pytest.fixture(scope="session")
def calls_refund(tmp_path_factory):
    """The export, with hairpin's own template, of a model that has learnt to answer TOOL_CHATS[0]
    with one call."""
    folder = tmp_path_factory.mktemp("call")
    chat, logs = TOOL_CHATS[0], folder / "logs.jsonl"
    messages = [*chat["messages"], say("assistant", "", {"sum": 2})]
    logs.write_text(json.dumps(chat | {"messages": messages}) + "\n")
    keys = ["chat_format=chatml", "train=full", "stages.0.steps=60", "stages.0.lr=0.01"]
    trained = train(model_with_template("qwen3", folder), folder, *keys, logs=logs)
    return Export(trained, folder / "out")
