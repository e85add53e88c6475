"""The session under `ZenRowsClient`. Like the official one, it takes the API's own URLs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from typing import Any
from urllib.parse import urlsplit

import requests
from requests import PreparedRequest, Request, RequestException, Response, Session, sessions
from requests.adapters import HTTPAdapter
from urllib3.util import SKIP_HEADER

from ._exchange import Exchange
from ._executor import Executor
from ._orphans import Orphans
from .requests import _Adapter

fetch_options: ContextVar[Mapping[str, Any]] = ContextVar("fetch_options")
"""What the client asks of a fetch that its URL cannot say."""
_instead: ContextVar[Callable[[], Response] | None] = ContextVar("instead")
"""What the adapter does in place of a new fetch."""

# These routes do no scraping, so the policy's long timeout is not theirs.
_OTHER_ROUTES_TIMEOUT = 60
_FRAMING = ("Content-Length", "Transfer-Encoding")


class ApiSession(Session):
    _merged: tuple[object, Mapping[str, Any]] = None, {}

    def merge_environment_settings(self, url: Any, proxies: Any, *others: Any) -> Any:
        """Remembered, since it scans the whole environment twice."""
        own = self.trust_env, dict(self.proxies), self.stream, self.verify, self.cert
        asked = url.partition("?")[0], dict(proxies), others, own
        last_asked, merged = self._merged
        if asked != last_asked:
            merged = super().merge_environment_settings(url, dict(proxies), *others)
            self._merged = asked, merged
        return dict(merged)

    def get_redirect_target(self, resp: Response) -> str | None:
        """A redirect from the API would take the key elsewhere."""
        is_the_apis = isinstance(getattr(resp, "connection", None), ApiAdapter)
        return None if is_the_apis else super().get_redirect_target(resp)

    def prepare(
        self,
        method: str,
        url: str,
        *,
        timeout: Any = None,
        allow_redirects: bool = False,
        proxies: Mapping[str, str] | None = None,
        stream: bool | None = None,
        verify: Any = None,
        cert: Any = None,
        **content: Any,
    ) -> tuple[PreparedRequest, dict[str, Any]]:
        """What `request` would give to `send`."""
        request = self.prepare_request(Request(method, url, **content))
        settings = self.merge_environment_settings(url, proxies or {}, stream, verify, cert)
        return request, {**settings, "timeout": timeout}


def is_intercepted(session: Session) -> bool:
    """Whether a test or a tracer has patched the session, and so must see each call whole."""
    methods = (getattr(session, name) for name in ("request", "send", "get_adapter"))
    files = {getattr(getattr(it, "__code__", None), "co_filename", None) for it in methods}
    return type(session) is not ApiSession or files != {sessions.Session.close.__code__.co_filename}


class ApiAdapter(_Adapter):
    def __init__(self, executor: Executor, pool_connections: int, pool_maxsize: int) -> None:
        super().__init__(executor, pool_connections, pool_maxsize)
        self.orphans: Orphans[Exchange] = Orphans()

    def left_for(self, exchange: Exchange) -> Exchange | None:
        """An identical exchange that has ended, and whose caller has left."""
        scope = self.orphans.has_had_any and exchange.scope
        return self.orphans.claim(exchange.fetch, scope) if scope else None

    def _run(self, exchange: Exchange) -> Response:
        left = self.left_for(exchange)
        return exchange.run() if left is None else left.result()

    def _renew(self) -> None:
        super()._renew()
        self.orphans = Orphans()

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        if instead := _instead.get(None) or vars(request).pop("_instead", None):
            return instead()
        if _path(request.url) == _path(self._executor.base_url):
            return super().send(request, *args, **kwargs)
        if self._executor.is_offline:
            raise requests.ConnectionError("nothing was sent: the policy is offline")
        kwargs["timeout"] = kwargs.get("timeout") or _OTHER_ROUTES_TIMEOUT
        return HTTPAdapter.send(self, request, *args, **kwargs)

    def _exchange(self, request: PreparedRequest, settings: dict[str, Any]) -> Exchange:
        url, params = self._executor.unwrap(request.url or "")
        request.url = (request.url or "").partition("?")[0]
        headers = dict(request.headers) if params.get("custom_headers") == "true" else {}
        if self._executor.has_accounts:
            # Each provider has its own way to pass headers on, which the core knows.
            params.pop("custom_headers", None)
        headers = {k: v for k, v in headers.items() if v != SKIP_HEADER and k not in _FRAMING}
        options = {"params": params, "headers": headers, **fetch_options.get({})}
        exchange = Exchange(self._executor, self._send_once, request, settings, url, **options)
        # The policy has the API pass the session's headers on, and the fetch has not seen them.
        if not headers and "custom_headers=true" in exchange.fetch.url:
            exchange.fetch.bypass_cache()
        return exchange


class SplitCall:
    """A call whose tries are sent apart from the session, which sees only its end.

    `arguments` are `Session.request`'s, and `options` the `fetch_options`.
    """

    def __init__(
        self,
        session: ApiSession,
        adapter: ApiAdapter,
        arguments: dict[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        self._session, self._adapter, self._arguments = session, adapter, arguments
        self.request, self.settings = ApiSession.prepare(session, **arguments)
        context = copy_context()
        context.run(fetch_options.set, options)
        self.exchange = context.run(adapter._exchange, self.request, self.settings)
        self._address = self.request.url
        self._is_intercepted = is_intercepted(session)
        self._outcome: Response | Exception | None = None

    def take_a_turn(self) -> None:
        """Runs its fetch until that stops, or goes back to its schedule."""
        try:
            if self._is_intercepted:
                copy_context().run(self._pass_through_the_session)
            elif (left := self._adapter.left_for(self.exchange)) is not None:
                self.exchange = left
            else:
                self.exchange.fetch.run(self.exchange._try)
        except Exception as error:
            self._outcome = error

    def leave(self, turn: Future[None] | None) -> None:
        """Its caller has left, perhaps in the middle of a turn. Any paid page is kept."""
        fetch = self.exchange.fetch
        if not ((turn or fetch.tries) and (scope := self.exchange.scope)):
            return fetch.cancel()
        finish = self._adapter.orphans.adopt(fetch, scope)
        if turn:
            turn.add_done_callback(lambda _: finish(self.exchange.fetch, self.exchange))
        else:
            finish(fetch, self.exchange)

    def finish(self) -> Response:
        """Nothing is left to send, but the session still runs its hooks and keeps its cookies."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        if self._outcome is not None:
            return self._outcome
        if self._is_intercepted:
            return self.exchange.result()
        request, last_url = self.request, self.request.url

        def result() -> Response:
            request.url = last_url
            return self.exchange.result()

        # It finds our adapter by the URL, which the last try may have made another account's.
        vars(request)["_instead"], request.url = result, self._address
        return self._session.send(request, **self.settings)

    def _pass_through_the_session(self) -> None:
        """A tracer sees each turn. A test's stand-in may answer it, and then nothing is sent."""
        ours: list[bool] = []

        def run() -> Response:
            ours.append(True)
            _instead.set(None)  # A hook may make calls of its own.
            return self.exchange.run()

        _instead.set(run)
        try:
            response = self._session.request(**self._arguments)
        except RequestException:
            if not ours:
                raise
        else:
            self._outcome = None if ours else response


def _path(url: str | None) -> str:
    return urlsplit(url or "").path.rstrip("/")
