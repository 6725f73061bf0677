"""Servers of the openenv package, on the two sockets whose descriptors are given."""

import sys
import threading
import uuid

sys.modules["gradio"] = None  # for a web page that is not served, and takes seconds to import

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation


class Guess(Action):
    guess: int


class Hint(Observation):
    hint: str
    legal_actions: list[int]
    advice: int
    correct_answer: int


class Guessing(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    state = State()

    def hint(self, text, **outcome):
        return Hint(
            hint=text,
            legal_actions=[1, 2, 3, 4, 5],
            advice=(self.low + self.high) // 2,
            correct_answer=self.secret,
            **outcome,
        )

    def reset(self, seed=0, greeting="Guess."):
        self.secret, self.low, self.high = 1 + seed * 3 % 5, 1, 5
        return self.hint(greeting)

    def step(self, action):
        if action.guess == 13:
            raise ValueError("unlucky")
        if action.guess == self.secret:
            return self.hint("Right.", reward=True, done=True)
        if action.guess < self.secret:
            self.low = max(self.low, action.guess + 1)
            return self.hint("Higher.")
        self.high = min(self.high, action.guess - 1)
        return self.hint("Lower.", reward=0.0)


class Adding(MCPEnvironment):
    state = State()

    def __init__(self):
        tools = FastMCP("adding")

        @tools.tool
        def add(a: int, b: int) -> int:
            """Adds two numbers."""
            return a + b

        super().__init__(tools)

    def reset(self):
        return Observation()

    def _step_impl(self, action, **_):
        raise TypeError(action)


class Quiz(MCPEnvironment):
    """It has splits of its own, puts its task in the metadata, and scores out of 100."""

    state = State()

    def __init__(self):
        tools = FastMCP("quiz")

        @tools.tool
        def submit(number: int) -> str:
            """Hands in the answer."""
            return "Thanks."

        super().__init__(tools)

    def list_splits(self):
        return ["test", "dev", "train"]

    def num_tasks(self, split):
        return {"train": 12, "dev": 2, "test": 3}[split]

    def reset(self, split="train", index=0):
        self.answer = index + 1
        task = {"question": f"In {split}, what follows {index}?", "unit": "none", "history": []}
        hidden = {"expected": self.answer, "episode_id": uuid.uuid4().hex}
        return Observation(metadata=task | hidden)

    def _step_impl(self, action, **_):
        raise TypeError(action)

    async def step_async(self, action, **options):
        if not isinstance(action, CallToolAction):
            return await super().step_async(action, **options)
        won = action.arguments["number"] == self.answer
        return Observation(done=True, reward=100 if won else 5, metadata={"won": won})


app = FastAPI()
app.mount("/quiz", create_fastapi_app(Quiz, CallToolAction, CallToolObservation))
app.mount("/one", create_fastapi_app(Guessing, Guess, Hint))
app.mount("/four", create_fastapi_app(Guessing, Guess, Hint, max_concurrent_envs=4))
app.mount("/tools", create_fastapi_app(Adding, CallToolAction, CallToolObservation))
# The second socket drops a client that is slow to answer a ping.
pings = {"ws_ping_interval": 0.2, "ws_ping_timeout": 1.5}
strict = uvicorn.Server(uvicorn.Config(app, fd=int(sys.argv[2]), log_level="warning", **pings))
threading.Thread(target=strict.run, daemon=True).start()
uvicorn.run(app, fd=int(sys.argv[1]), log_level="warning")
