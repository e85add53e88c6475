"""The session under `ZenRowsClient`. Like the official one, it takes the API's own URLs."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from requests import PreparedRequest, Request, Response, Session, sessions
from requests.adapters import HTTPAdapter
from urllib3.util import SKIP_HEADER

from ._exchange import Exchange
from .requests import _Adapter

fetch_options: ContextVar[Mapping[str, Any]] = ContextVar("fetch_options")
"""What the client asks of a fetch that its URL cannot say."""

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
    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        if _path(request.url) == _path(self._executor.base_url):
            return super().send(request, *args, **kwargs)
        kwargs["timeout"] = kwargs.get("timeout") or _OTHER_ROUTES_TIMEOUT
        return HTTPAdapter.send(self, request, *args, **kwargs)

    def _exchange(self, request: PreparedRequest, settings: dict[str, Any]) -> Exchange:
        sent: tuple[Exchange, str] | None = vars(request).pop("_sent", None)
        if sent is not None:
            exchange, request.url = sent
            return exchange
        url, params = self._executor.unwrap(request.url or "")
        request.url = (request.url or "").partition("?")[0]
        headers = dict(request.headers) if params.get("custom_headers") == "true" else {}
        if self._executor.has_accounts:
            # Each provider has its own way to pass headers on, which the core knows.
            params.pop("custom_headers", None)
            headers = {k: v for k, v in headers.items() if v != SKIP_HEADER and k not in _FRAMING}
        options = {"params": params, "headers": headers, **fetch_options.get({})}
        return Exchange(self._executor, self._send_once, request, settings, url, **options)


def _path(url: str | None) -> str:
    return urlsplit(url or "").path.rstrip("/")
