import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest
from servers import SPARE_KEY, ClosedPort, Line, Sandbox, Server


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory) -> None:
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("ZENROWS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SPARE_KEY", SPARE_KEY)


@pytest.fixture
def serve() -> Iterator[Callable[..., Server]]:
    """`serve(503, Reply(...), ...)` starts a server that follows this script."""
    with ExitStack() as stack:

        def start(*script: Line) -> Server:
            return stack.enter_context(closing(Server(*script)))

        yield start


@pytest.fixture
def sandbox() -> Iterator[Callable[..., Sandbox]]:
    """`sandbox("dead-host", "--latency", "10ms")` starts the sandbox with these arguments."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Sandbox(*arguments)))


@pytest.fixture
def closed_port() -> Iterator[str]:
    """The URL of a port that refuses connections."""
    port = ClosedPort()
    with port.socket:
        yield port.url
