"""A drop-in for the official `zenrows.ZenRowsClient`."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from requests import PreparedRequest, Request, Response, Session
from requests.adapters import HTTPAdapter
from urllib3.util import SKIP_HEADER

from ._core import __version__
from ._errors import PolicyError
from ._exchange import Exchange
from ._executor import Executor
from ._fork import renew_after_fork
from ._orphans import Orphans
from ._policy import Policy, as_policy
from ._report import Usage, report_of
from .requests import _Adapter

Params = Mapping[str, Any] | None

# The policy limits the tries in flight. Threads and connections are made only as those need them.
_MOST_AT_ONCE = 1024
_SET_BY_THE_CLIENT = ("url", "apikey")
# With custom headers the API passes all of ours on to the target, so we add none.
_NO_DEFAULT_HEADERS = {
    "Accept": None,
    "Accept-Encoding": SKIP_HEADER,
    "Connection": None,
    "User-Agent": SKIP_HEADER,
}


class _Default(int):
    """An argument's default. A policy wins over it, but not over the same number when given."""


class _DefaultSeconds(float):
    """Likewise."""


_RETRIES, _CONCURRENCY = _Default(2), _Default(5)
_MAX_WAIT, _TIME_LIMIT = _DefaultSeconds(30), _DefaultSeconds(90)


class ZenRowsClient:
    """The official client's interface, with retries that never pay for a page twice.

    `retry_max_wait` is the longest wait and `retry_budget` the time limit, both in seconds.
    `policy="pay-per-success"` adds the retry budget and the breaker; other arguments that you
    give win over it. Every response has a `report`. Safe to share between threads.
    """

    api_url: str = Executor("zenrows", key="unused").base_url or ""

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
        if not apikey:
            raise PolicyError("ZenRowsClient: apikey is required.")
        self.apikey = apikey
        self.api_url = base_url or os.environ.get("ZENROWS_SCRAPER_BASE_URL") or self.api_url
        named: dict[str, Any] = {
            "retries": retries,
            "concurrency": concurrency,
            "max_wait": retry_max_wait,
            "time_limit": retry_budget,
        }
        given = {k: v for k, v in named.items() if not isinstance(v, _Default | _DefaultSeconds)}
        self._policy = Policy(**given).over(as_policy(policy)).over(Policy("sdk", **named))
        # A key that is put aside and taken up again still has its spend.
        self._adapters: dict[tuple[str, str], _ApiAdapter] = {}
        self.requests_session = _ApiSession()
        self.requests_session.headers["User-Agent"] = f"retrywise/{__version__} python"
        self._mount()
        self._renew()
        renew_after_fork(self)

    @property
    def retries(self) -> int:
        return self._adapter._executor.retries

    def usage(self) -> Usage:
        """What this client has spent, and what it has in flight."""
        return self._adapter.usage()

    def fetch(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        """Fetches a page. `params` are the API's, `headers` the target's, `kwargs` requests'."""
        return self._send(self._prepare("GET", url, params, headers, **kwargs))

    def get(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        """The older name of `fetch`."""
        return self.fetch(url, params, headers, **kwargs)

    def post(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        return self._send(self._prepare("POST", url, params, headers, data=data, **kwargs))

    def put(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        return self._send(self._prepare("PUT", url, params, headers, data=data, **kwargs))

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
        terms = _extraction(params, mode, fallback_to_autoparse, adaptive_stealth)
        return self._send(self._prepare("GET", url, headers=headers, **terms, **kwargs))

    async def fetch_async(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        return await self._send_async(self._prepare("GET", url, params, headers, **kwargs))

    async def get_async(
        self, url: str, params: Params = None, headers: Params = None, **kwargs: Any
    ) -> Response:
        return await self.fetch_async(url, params, headers, **kwargs)

    async def post_async(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        request = self._prepare("POST", url, params, headers, data=data, **kwargs)
        return await self._send_async(request)

    async def put_async(
        self,
        url: str,
        params: Params = None,
        headers: Params = None,
        data: Any = None,
        **kwargs: Any,
    ) -> Response:
        request = self._prepare("PUT", url, params, headers, data=data, **kwargs)
        return await self._send_async(request)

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
        terms = _extraction(params, mode, fallback_to_autoparse, adaptive_stealth)
        return await self._send_async(self._prepare("GET", url, headers=headers, **terms, **kwargs))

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
        account = self.apikey, self.api_url
        if account not in self._adapters:
            executor = Executor("zenrows", self._policy, key=self.apikey, base_url=self.api_url)
            self._adapters[account] = _ApiAdapter(executor, 1, _MOST_AT_ONCE)
        self._adapter, self._mounted_for = self._adapters[account], account
        # The longest prefix wins, so an adapter mounted on https:// adds no second retry layer.
        self.requests_session.mount(Request("GET", self.api_url).prepare().url or "", self._adapter)

    def _renew(self) -> None:
        self.executor = ThreadPoolExecutor(_MOST_AT_ONCE, "retrywise")
        self._orphans: Orphans[Exchange] = Orphans()

    def _prepare(
        self,
        method: str,
        url: str,
        params: Params,
        headers: Params,
        *,
        extract: str | None = None,
        fallback: bool = False,
        timeout: Any = None,
        proxies: Mapping[str, str] | None = None,
        stream: bool | None = None,
        verify: Any = None,
        cert: Any = None,
        allow_redirects: bool = False,
        **content: Any,
    ) -> _Prepared:
        del allow_redirects  # A redirect would take the key elsewhere.
        if self._mounted_for != (self.apikey, self.api_url):
            self._mount()
        session, adapter = self.requests_session, self._adapter
        sent_headers = {**_NO_DEFAULT_HEADERS, **headers} if headers else None
        request = session.prepare_request(Request(method, self.api_url, sent_headers, **content))
        settings = session.settings(self.api_url, dict(proxies or {}), stream, verify, cert)
        settings["timeout"] = timeout
        params = {**session.params, **dict(params or {})}
        exchange = Exchange(
            adapter._executor,
            adapter._send_once,
            request,
            settings,
            url,
            params={name: it for name, it in params.items() if name not in _SET_BY_THE_CLIENT},
            headers={name: it for name, it in (headers or {}).items() if it is not None},
            extract=extract,
            fallback=fallback,
        )
        return request, exchange, settings

    def _send(self, prepared: _Prepared) -> Response:
        request, exchange, settings = prepared
        vars(request)["_exchange"] = exchange
        return self.requests_session.send(request, **settings)

    async def _send_async(self, prepared: _Prepared) -> Response:
        started = time.monotonic()
        request, exchange, settings = prepared
        work, body = partial(exchange.send_tries, self.executor), request.body or b""
        if isinstance(body, str | bytes) and not settings["stream"]:
            scope = repr((self._mounted_for, request.headers, body)).encode()
            exchange = await self._orphans.run(exchange.fetch, [scope], work)
        else:
            await work()
        # Nothing is left to send, but the session still runs its hooks and keeps its cookies.
        response = self._send((request, exchange, settings))
        response.elapsed = timedelta(seconds=time.monotonic() - started)
        return response


_Prepared = tuple[PreparedRequest, Exchange, dict[str, Any]]


class _ApiSession(Session):
    _merged: tuple[object, Mapping[str, Any]] = None, {}

    def settings(self, url: str, proxies: dict[str, str], *others: Any) -> dict[str, Any]:
        """`merge_environment_settings`, remembered, since it scans the whole environment twice."""
        own = self.trust_env, dict(self.proxies), self.stream, self.verify, self.cert
        asked = url, dict(proxies), others, own
        last_asked, merged = self._merged
        if asked != last_asked:
            merged = self.merge_environment_settings(url, proxies, *others)
            self._merged = asked, merged
        return dict(merged)

    def get_redirect_target(self, resp: Response) -> str | None:
        return None if hasattr(resp, "report") else super().get_redirect_target(resp)


class _ApiAdapter(_Adapter):
    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        if "_exchange" in vars(request) or _path(request.url) == _path(self._executor.base_url):
            return super().send(request, *args, **kwargs)
        # The API's other routes, such as usage, fetch no page.
        return HTTPAdapter.send(self, request, *args, **kwargs)

    def _exchange(self, request: PreparedRequest, settings: dict[str, Any]) -> Exchange:
        started: Exchange | None = vars(request).pop("_exchange", None)
        if started is not None:
            return started
        # Someone is using the session itself, as the official client does.
        address = urlsplit(request.url or "")
        params = dict(parse_qsl(address.query, keep_blank_values=True))
        url, _ = (params.pop(name, "") for name in _SET_BY_THE_CLIENT)
        request.url = address._replace(query="").geturl()
        return Exchange(self._executor, self._send_once, request, settings, url, params=params)


def _path(url: str | None) -> str:
    return urlsplit(url or "").path.rstrip("/")


def _extraction(params: Params, mode: str, fallback: bool, stealth: bool) -> dict[str, Any]:
    if stealth:
        return {"params": params, "extract": mode, "fallback": fallback}
    return {"params": {**(params or {}), "extract": mode}, "fallback": fallback}


def is_no_data_extracted(response: Response) -> bool:
    """Whether this is Extract's free and final 422 for a page on which it found no data."""
    code = report_of(response).tries[-1].code or ""
    return response.status_code == 422 and code.lower() == "no_data_extracted"
