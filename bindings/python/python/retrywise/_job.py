"""The durable job, for a caller who blocks and for one on asyncio. Rust does all the work."""

from __future__ import annotations

import asyncio
import json
import os
import weakref
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from . import _closing, _core
from ._closing import LONGEST_WAIT
from ._errors import JobError, PolicyError
from ._notebook import ProgressBar
from ._page_rules import logger
from ._policy import Duration, Policy, as_policy, as_text, param_text
from ._row import Row, batches, table

_Self = TypeVar("_Self")

# URLs, dicts as in JSON Lines, a data frame, or the `Path` of any input that the command reads.
Input = Iterable[str | Mapping[str, Any]] | Mapping[str, Any] | os.PathLike[str] | Any


class _BaseJob:
    def __init__(
        self,
        folder: str | os.PathLike[str],
        provider: str | os.PathLike[str] = "zenrows",
        *,
        policy: Policy | str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        proxy: str | None = None,
        params: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        fleet: str | None = None,
        fleet_spent: int | None = None,
        shard: str | None = None,
        passes: int | None = None,
        patience: Duration | None = None,
        resend: str | Iterable[str] = (),
        missing_ok: bool = False,
        accept_loss: bool = False,
    ) -> None:
        """Each option means what the flag of `retrywise run` with its name does."""
        policy = as_policy(policy)
        if policy._page_rules:
            raise PolicyError(
                "a job cannot call reject_if, since it judges its pages outside Python; use "
                "expect_text, expect_selector or reject_text, or look at each row in the loop"
            )
        options = {
            "provider": os.fspath(provider),
            "api_key": api_key,
            "base_url": base_url,
            "proxy": proxy,
            "params": _pairs(params),
            "headers": _pairs(headers),
            "fleet": fleet,
            "fleet_spent": fleet_spent,
            "shard": shard,
            "passes": passes,
            "patience": None if patience is None else as_text(patience),
            "resend": resend.split(",") if isinstance(resend, str) else [*resend],
            "missing_ok": missing_ok,
            "accept_loss": accept_loss,
        }
        self.folder = Path(folder).absolute()
        self._job = _core.Job(self.folder, policy._native, json.dumps(options))
        self._owner, self._bar = os.getpid(), ProgressBar()
        weakref.finalize(self, _closing.close, self._job, self._owner)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.folder}>"

    @property
    def _native(self) -> _core.Job:
        if os.getpid() != self._owner:
            raise JobError("this job was made before a fork; make each job in its own process")
        return self._job

    def _adding(
        self, rows: Input, url_column: str | None, id_column: str | None, params: Iterable[str]
    ) -> Iterator[_core.Work]:
        inputs = [rows] if isinstance(rows, os.PathLike) else batches(rows, url_column)
        names = params.split(",") if isinstance(params, str) else [*params]
        return (self._native.add(each, url_column, id_column, names) for each in inputs)

    @contextmanager
    def _running(self) -> Iterator[_core.Run]:
        run, self._bar = self._native.run(), ProgressBar()
        with _closing.closed_at_sigterm(self._job):
            try:
                yield run
            finally:
                run.leave()

    def _has_ended(self, work: _core.Work, seconds: float = 0) -> bool:
        has_ended = work.wait(seconds)
        warnings, progress = self._job.take_news()
        for warning in warnings:
            logger.warning("%s", warning)
        if progress:
            self._bar.show(*progress)
        return has_ended


class Job(_BaseJob):
    """A list of requests and their pages, in a folder that outlives any process.

    >>> with Job("shop", policy=Policy(max_credits=5000)) as job:
    ...     job.add(urls)
    ...     for row in job.run():
    ...         print(row.url, row.state)

    What it has paid for it does not buy again, however the process ends. The `retrywise` command
    can run or look at the same folder.
    """

    def add(
        self,
        rows: Input,
        *,
        url_column: str | None = None,
        id_column: str | None = None,
        param_columns: Iterable[str] = (),
    ) -> int:
        """Adds URLs, dicts, a data frame or a file's `Path`, and says how many are new to the job.

        They are durable when it returns. One that is no usable request becomes an `invalid` row.
        """
        return sum(map(self._wait, self._adding(rows, url_column, id_column, param_columns)))

    def add_sitemap(self, url: str) -> None:
        """Adds a sitemap, an index, a feed or a robots.txt, whose pages then join the job."""
        self._wait(self._native.add_sitemap(url))

    def run(self) -> Generator[Row, None, None]:
        """Fetches all that is due, and yields each row as it ends.

        A row counts as handed over when the next is asked for; any that never was comes again.
        Raises `JobStopped` if work is left, as at a cap. Leaving it keeps the pages in flight.
        """
        with self._running() as run:
            while row := run.ready_row() or self._wait(self._native.next_row(run)):
                yield Row(self.folder, json.loads(row))

    def rows(self) -> list[Row]:
        """Every row, with each field and each column of the input as a key of its own too."""
        return table(self.folder, self._wait(self._native.rows()))

    def status(self) -> dict[str, Any]:
        """The counts and the bill, named as in `retrywise status --json`."""
        return dict(json.loads(self._wait(self._native.status())))

    def close(self) -> None:
        """Waits for the tries in flight and frees the folder. Ctrl-C gives those tries up."""
        _closing.close(self._native, self._owner)
        self._wait(self._native.close())

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, work: _core.Work) -> Any:
        while not self._has_ended(work, LONGEST_WAIT):
            pass
        return work.result()


class AsyncJob(_BaseJob):
    """`Job`, for asyncio.

    >>> async with AsyncJob("shop") as job:
    ...     await job.add(urls)
    ...     async for row in job.run():
    ...         print(row.url, row.state)
    """

    async def add(
        self,
        rows: Input,
        *,
        url_column: str | None = None,
        id_column: str | None = None,
        param_columns: Iterable[str] = (),
    ) -> int:
        """As `Job.add`."""
        adding = self._adding(rows, url_column, id_column, param_columns)
        return sum([await self._wait(work) for work in adding])

    async def add_sitemap(self, url: str) -> None:
        """As `Job.add_sitemap`."""
        await self._wait(self._native.add_sitemap(url))

    async def run(self) -> AsyncGenerator[Row, None]:
        """As `Job.run`."""
        with self._running() as run:
            while row := run.ready_row() or await self._wait(self._native.next_row(run)):
                yield Row(self.folder, json.loads(row))

    async def rows(self) -> list[Row]:
        """As `Job.rows`."""
        return await asyncio.to_thread(table, self.folder, await self._wait(self._native.rows()))

    async def status(self) -> dict[str, Any]:
        """As `Job.status`."""
        return dict(json.loads(await self._wait(self._native.status())))

    async def close(self) -> None:
        """Waits for the tries in flight and frees the folder. It goes on if this is cancelled."""
        await self._wait(self._native.close())

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _wait(self, work: _core.Work) -> Any:
        while not self._has_ended(work):
            await asyncio.to_thread(work.wait, LONGEST_WAIT)
        return work.result()


def _pairs(values: Mapping[str, object] | None) -> list[tuple[str, str]]:
    return [(name, param_text(it)) for name, it in (values or {}).items() if it is not None]
