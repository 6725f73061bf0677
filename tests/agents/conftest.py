import pytest
from harness import Provider


@pytest.fixture
def host():
    """Starts a Provider, and stops it after the test."""
    providers = []

    def start(play):
        providers.append(Provider(play))
        return providers[-1]

    yield start
    for provider in providers:
        provider.server.shutdown()
