"""A drop-in for the official `zenrows.ZenRowsClient`."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from requests import Request, Response
from urllib3.util import SKIP_HEADER

from . import _prepared_domains
from ._core import __version__
from ._errors import PolicyError
from ._executor import Executor
from ._fork import renew_after_fork
from ._many import Many, Result
from ._policy import Duration, Policy, as_policy, param_text
from ._report import Usage
from ._zenrows_session import ApiAdapter, ApiSession, SplitCall, fetch_options, is_intercepted

_Result = TypeVar("_Result")
Params = Mapping[str, Any] | None
_Arguments = dict[str, Any]

# The policy limits the tries in flight. Threads and connections are made only as those need them.
_MOST_AT_ONCE = 1024
_API_URL = Executor("zenrows", key="unused").base_url or ""
_USER_AGENT = f"retrywise/{__version__} python"
# With custom headers the API passes all of ours on to the target, so we add none.
_NO_DEFAULT_HEADERS = {
    "Accept": None,
    "Accept-Encoding": SKIP_HEADER,
    "Connection": None,
    "User-Agent": SKIP_HEADER,
}


class _Default(int):
    """An argument's default. A policy wins over it, but not over the same number when given."""


_RETRIES, _CONCURRENCY, _MAX_WAIT, _TIME_LIMIT = map(_Default, (2, 5, 30, 90))


class ZenRowsClient:
    """The official client's interface, with retries that never pay for a page twice.

    `retry_max_wait` is the longest wait and `retry_budget` the time limit, both in seconds.
    `policy="pay-per-success"` adds the retry budget and the breaker; other arguments that you
    give win over it. Every response has a `report`. Safe to share between threads.
    """

    api_url: str = _API_URL

    def __init__(
        self,
        apikey: str,
        retries: int = _RETRIES,
        concurrency: int = _CONCURRENCY,
        *,
        base_url: str | None = None,
        retry_max_wait: float = _MAX_WAIT,
        retry_budget: float = _TIME_LIMIT,
        policy: Policy | str | None = None,
    ) -> None:
        if not (apikey or as_policy(policy)._native.is_offline("zenrows")):
            raise PolicyError("ZenRowsClient: apikey is required.")
        self.apikey = apikey
        self.api_url = base_url or os.environ.get("ZENROWS_SCRAPER_BASE_URL") or self.api_url
        named: dict[str, Any] = {
            "retries": retries,
            "concurrency": concurrency,
            "max_wait": retry_max_wait,
            "time_limit": retry_budget,
        }
        given = {k: v for k, v in named.items() if not isinstance(v, _Default)}
        self._policy = Policy(**given).over(as_policy(policy)).over(Policy("sdk"))
        if self._policy._native.is_sdk("zenrows"):
            self._policy = self._policy.over(Policy(concurrency=_CONCURRENCY))
        self._retries: int | None = None
        # A key that is put aside and taken up again still has its spend.
        self._adapters: dict[tuple[str, str], ApiAdapter] = {}
        self.requests_session = ApiSession()
        self.requests_session.headers["User-Agent"] = _USER_AGENT
        self._mounted_for: object = None
        self._mount()
        self._renew()
        renew_after_fork(self)

    @property
    def retries(self) -> int:
        """Tries after the first. A number set here also wins over a host's in the policy."""
        return self._adapter._executor.retries if self._retries is None else self._retries

    @retries.setter
    def retries(self, retries: int) -> None:
        Policy(retries=retries)  # Refuses what is not such a number.
        self._retries = int(retries)

    def usage(self) -> Usage:
        """What this client has spent, and what it has in flight."""
        return self._adapter.usage()

    def fetch(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        """Fetches a page. `params` are the API's, `headers` the target's, `kwargs` requests'."""
        return self._send("GET", self._arguments(url, params, headers, **kwargs))

    def get(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        """The older name of `fetch`."""
        return self.fetch(url, params, headers, **kwargs)

    def fetch_many(
        self,
        urls: Iterable[str],
        params: Params = None,
        headers: Params = None,
        *,
        passes: int | None = None,
        patience: Duration | None = None,
        **kwargs: Any,
    ) -> Generator[Result, None, None]:
        """Fetches each URL once, and yields a result for each as it ends.

        A collection is read ahead, and any other iterable only as slots come free.
        A free, transient failure gets up to `passes` calls (6), and a parked or paused host is
        waited for as long as `patience` (5 minutes). Once this is closed nothing more is sent.
        """
        return self._many(urls, params, headers, passes, patience, kwargs).results(urls)

    def post(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        return self._send("POST", self._arguments(url, params, headers, data=data, **kwargs))

    def put(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        return self._send("PUT", self._arguments(url, params, headers, data=data, **kwargs))

    def extract(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        mode: str = "auto",
        fallback_to_autoparse: bool = True,
        adaptive_stealth: bool = True,
        **kwargs: Any,
    ) -> Response:
        """Fetches a page through Extract. Where Extract refuses it, Autoparse stands in."""
        params = self._extraction(params, mode, adaptive_stealth)
        arguments = self._arguments(url, params, headers, **kwargs)
        return self._send("GET", arguments, fallback_to_autoparse)

    async def fetch_async(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        return await self._send_async("GET", self._arguments(url, params, headers, **kwargs))

    async def get_async(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        return await self.fetch_async(url, params, headers, **kwargs)

    def fetch_many_async(
        self,
        urls: Iterable[str] | AsyncIterable[str],
        params: Params = None,
        headers: Params = None,
        *,
        passes: int | None = None,
        patience: Duration | None = None,
        **kwargs: Any,
    ) -> AsyncGenerator[Result, None]:
        """`fetch_many`, for `async for`."""
        return self._many(urls, params, headers, passes, patience, kwargs).results_async(urls)

    async def post_async(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        return await self._send_async(
            "POST", self._arguments(url, params, headers, data=data, **kwargs)
        )

    async def put_async(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        return await self._send_async(
            "PUT", self._arguments(url, params, headers, data=data, **kwargs)
        )

    async def extract_async(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        mode: str = "auto",
        fallback_to_autoparse: bool = True,
        adaptive_stealth: bool = True,
        **kwargs: Any,
    ) -> Response:
        params = self._extraction(params, mode, adaptive_stealth)
        arguments = self._arguments(url, params, headers, **kwargs)
        return await self._send_async("GET", arguments, fallback_to_autoparse)

    def prepare_domain(self, domain: str, example_urls: Iterable[str]) -> dict[str, Any]:
        """Has Extract prepare a domain, which takes minutes. Raises `PreparedDomainError`."""
        return self._ask_about(domain, list(example_urls))

    def prepared_domain_status(self, domain: str) -> dict[str, Any]:
        """Its `status` is `preparing`, `ready` or `failed`. Raises `PreparedDomainError`."""
        return self._ask_about(domain, None)

    async def prepare_domain_async(
        self, domain: str, example_urls: Iterable[str]
    ) -> dict[str, Any]:
        return await self._on_a_thread(partial(self.prepare_domain, domain, example_urls))

    async def prepared_domain_status_async(self, domain: str) -> dict[str, Any]:
        return await self._on_a_thread(partial(self.prepared_domain_status, domain))

    def close(self) -> None:
        """Waits for the async tries in flight, and closes the connections."""
        self.executor.shutdown(wait=True)
        self.requests_session.close()
        for adapter in self._adapters.values():
            adapter.close()

    def __enter__(self) -> ZenRowsClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _mount(self) -> None:
        account, session = (self.apikey, self.api_url), self.requests_session
        if self._mounted_for == (account, session):
            return
        if account not in self._adapters:
            base_url = None if self.api_url == _API_URL else self.api_url
            executor = Executor("zenrows", self._policy, key=self.apikey, base_url=base_url)
            if executor.has_a_direct_account:
                raise PolicyError(
                    "ZenRowsClient sends only to APIs, and so can take no direct account; leave "
                    "it out of the policy, or use Job, Scrapy, Crawlee or the command line"
                )
            self._adapters[account] = ApiAdapter(executor, 1, _MOST_AT_ONCE)
        self._adapter, self._mounted_for = self._adapters[account], (account, session)
        # The longest prefix wins, so an adapter mounted on https:// adds no second retry layer.
        session.mount(Request("GET", self.api_url).prepare().url or "", self._adapter)

    def _renew(self) -> None:
        self.executor = ThreadPoolExecutor(_MOST_AT_ONCE, "retrywise")

    def _extraction(self, params: Params, mode: str, stealth: bool) -> dict[str, Any]:
        params = {**dict(params or {}), "extract": mode}
        if not stealth:
            return params
        return {
            # The core knows which parameters rule Adaptive Stealth out.
            **self._adapter._executor.extraction(params, mode),
            **{k: v for k, v in params.items() if v is not None},
        }

    def _arguments(self, url: str, params: Params, headers: Params, **kwargs: Any) -> _Arguments:
        """For `Session.request`, as the official client gives them."""
        self._mount()
        query = {
            name: param_text(it) if isinstance(it, dict | list | tuple) else it
            for name, it in dict(params or {}).items()
        }
        query.update(url=url, apikey=self.apikey)
        if any(it is not None for it in (headers or {}).values()):
            query.setdefault("custom_headers", True)
        own = {"User-Agent": self.requests_session.headers.get("User-Agent")}
        sent = {**_NO_DEFAULT_HEADERS, **headers} if headers else own
        return {"params": query, "headers": sent, "data": None, **kwargs}

    def _send(self, method: str, arguments: _Arguments, fallback: bool = False) -> Response:
        token = fetch_options.set({"fallback": fallback, "retries": self._retries})
        try:
            return self.requests_session.request(method, self.api_url, **arguments)
        finally:
            fetch_options.reset(token)

    async def _send_async(
        self, method: str, arguments: _Arguments, fallback: bool = False
    ) -> Response:
        started = time.monotonic()
        if is_intercepted(self.requests_session):
            return await self._on_a_thread(partial(self._send, method, arguments, fallback))
        call = self._split(method, arguments, fallback)
        work = partial(call.exchange.send_tries, self.executor)
        if scope := call.exchange.scope:
            call.exchange = await self._adapter.orphans.run(call.exchange.fetch, scope, work)
        else:
            await work()
        response = call.finish()
        response.elapsed = timedelta(seconds=time.monotonic() - started)
        return response

    def _split(self, method: str, arguments: _Arguments, fallback: bool = False) -> SplitCall:
        arguments.update(method=method, url=self.api_url)
        options = {"fallback": fallback, "retries": self._retries}
        return SplitCall(self.requests_session, self._adapter, arguments, options)

    def _many(
        self,
        urls: object,
        params: Params,
        headers: Params,
        passes: int | None,
        patience: Duration | None,
        kwargs: dict[str, Any],
    ) -> Many:
        def begin(url: str) -> SplitCall:
            return self._split("GET", self._arguments(url, params, headers, **kwargs))

        self._mount()
        return Many(self._adapter._executor, self.executor, begin, urls, passes, patience)

    def _ask_about(self, domain: str, example_urls: list[str] | None) -> dict[str, Any]:
        self._mount()
        headers = {"X-API-Key": self.apikey, "User-Agent": _USER_AGENT}
        session = self.requests_session
        return _prepared_domains.ask(session, self.api_url, headers, domain, example_urls)

    async def _on_a_thread(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.wrap_future(self.executor.submit(copy_context().run, work))


def is_no_data_extracted(response: Response) -> bool:
    """Whether this is Extract's free and final 422 for a page on which it found no data."""
    if response.status_code != 422:
        return False
    code = (_prepared_domains.json_object(response) or {}).get("code")
    return str(code).lower() == "no_data_extracted"
