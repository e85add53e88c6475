"""Servers that last for one test, and an environment that reaches nothing else."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest
from servers import Line, Sandbox, Server


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def scripted(cleanup: ExitStack) -> Callable[..., Server]:
    def start(*script: Line) -> Server:
        return cleanup.enter_context(closing(Server(*script)))

    return start


@pytest.fixture
def sandbox(cleanup: ExitStack) -> Callable[..., Sandbox]:
    def start(*arguments: str) -> Sandbox:
        return cleanup.enter_context(closing(Sandbox(*arguments)))

    return start
