"""The policy for any `requests` session: any site, with or without a proxy."""

from functools import partial
from typing import Any

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from requests.utils import select_proxy

from ._connection import watch
from ._exchange import AnswerTooLarge, Exchange, RequestInvalid, RequestNotSent
from ._executor import Executor
from ._fork import renew_after_fork
from ._policy import Policy
from ._proxies import proxy_for
from ._redirects import first_url, last_hop, next_hop
from ._report import Usage

__all__ = ["AnswerTooLarge", "RequestInvalid", "RequestNotSent", "RetryAdapter"]


class _Adapter(HTTPAdapter):
    """An adapter whose every try is an executor's, and under which urllib3 resends nothing."""

    def __init__(self, executor: Executor, pool_connections: int, pool_maxsize: int) -> None:
        super().__init__(pool_connections, pool_maxsize, max_retries=0)
        self._executor = executor
        self._pool_size = pool_connections, pool_maxsize
        renew_after_fork(self)

    def usage(self) -> Usage:
        """What has been spent, and what is in flight."""
        return self._executor.usage()

    def send(
        self,
        request: PreparedRequest,
        stream: bool = False,
        timeout: Any = None,
        verify: Any = True,
        cert: Any = None,
        proxies: Any = None,
    ) -> Response:
        settings = {"stream": stream, "timeout": timeout, "verify": verify, "cert": cert}
        url, first = request.url or "", _first_url(request)
        response = self._run(self._exchange(request, {**settings, "proxies": proxies}))
        if not self._executor.is_api:
            location = response.headers.get("Location")
            last_hop.set(next_hop(first, url, response.status_code, location))
        return response

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        # The one hook that every version of requests shows the pool to.
        watch(conn)
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call,unused-ignore]

    def _exchange(self, request: PreparedRequest, settings: dict[str, Any]) -> Exchange:
        url, headers = request.url or "", request.headers
        terms = {"headers": headers, "first_url": _first_url(request)}
        return Exchange(self._executor, self._send_once, request, settings, url, **terms)

    def _run(self, exchange: Exchange) -> Response:
        return exchange.run()

    def _send_once(self, request: PreparedRequest, **settings: Any) -> Response:
        return super().send(request, **settings)

    def _renew(self) -> None:
        self.init_poolmanager(*self._pool_size)
        self.proxy_manager = {}


def _first_url(request: PreparedRequest) -> str | None:
    return first_url(last_hop.get(), request.method or "GET", request.url or "")


class RetryAdapter(_Adapter):
    """Gives a session the policy, `standard` unless another is named.

    >>> adapter = RetryAdapter(Policy(max_bytes="5GB"))
    >>> session.mount("https://", adapter)
    >>> session.mount("http://", adapter)
    """

    def __init__(
        self,
        policy: Policy | str | None = None,
        *,
        pool_connections: int = 10,
        pool_maxsize: int = 16,
    ) -> None:
        super().__init__(Executor("direct", policy), pool_connections, pool_maxsize)
        self._policy = policy

    def _exchange(self, request: PreparedRequest, settings: dict[str, Any]) -> Exchange:
        url, proxies = request.url or "", settings["proxies"] or {}
        if select_proxy(url, proxies) is None and (proxy := proxy_for(url, proxies)):
            settings = {**settings, "proxies": {**proxies, "all": proxy}}
        return super()._exchange(request, settings)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same policy, and an executor of its own."""
        connections, maxsize = self._pool_size
        again = partial(type(self), pool_connections=connections, pool_maxsize=maxsize)
        return again, (self._policy,)
