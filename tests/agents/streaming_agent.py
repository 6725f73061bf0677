"""Streams a word through each of the three APIs, and then through another model. It gives up on a
server that is silent for a second."""

import json
import sys

from anthropic import Anthropic
from openai import OpenAI

openai, anthropic = OpenAI(timeout=1, max_retries=0), Anthropic(timeout=1, max_retries=0)

for line in sys.stdin:
    word = json.loads(line)["id"]
    said = [{"role": "user", "content": word}]
    chunks = openai.chat.completions.create(model="m", messages=said, stream=True)
    heard = ["".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)]
    with openai.responses.stream(model="m", input=said) as events:
        heard.append(events.get_final_response().output_text)
    with anthropic.messages.stream(model="m", messages=said, max_tokens=9) as events:
        heard.append(events.get_final_text())
    other = Anthropic().messages.create(model="other", messages=said, max_tokens=9)
    print(json.dumps({"reward": heard == 3 * [word.upper()] and other.content[0].text == "Hi."}))
