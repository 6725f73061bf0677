"""Three servers of the openenv-core package, on the two sockets whose descriptors are given."""

import sys
import threading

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


app = FastAPI()
app.mount("/one", create_fastapi_app(Guessing, Guess, Hint))
app.mount("/four", create_fastapi_app(Guessing, Guess, Hint, max_concurrent_envs=4))
app.mount("/tools", create_fastapi_app(Adding, CallToolAction, CallToolObservation))
# The second socket drops a client that is slow to answer a ping.
pings = {"ws_ping_interval": 0.2, "ws_ping_timeout": 1.5}
strict = uvicorn.Server(uvicorn.Config(app, fd=int(sys.argv[2]), log_level="warning", **pings))
threading.Thread(target=strict.run, daemon=True).start()
uvicorn.run(app, fd=int(sys.argv[1]), log_level="warning")
