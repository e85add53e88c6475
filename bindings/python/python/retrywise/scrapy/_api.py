"""Turns a target's request into an API's, and the API's answer into the target's."""

import logging
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.responsetypes import responsetypes
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.python import to_bytes

from .._cache import Hit
from .._coding import TooLarge, Undecodable, decode
from .._executor import Executor, Fetch


class Api:
    def __init__(self, executor: Executor, settings: BaseSettings) -> None:
        self._executor = executor
        self._params = settings.getdict("RETRYWISE_PARAMS")
        addresses = executor.base_url, executor.default_base_url
        self._own_hosts = {urlsplit(it or "").netloc for it in addresses}
        stock = {**default_settings.DEFAULT_REQUEST_HEADERS, "User-Agent": settings["USER_AGENT"]}
        self._stock_headers = {(to_bytes(k), to_bytes(v)) for k, v in stock.items() if v}

    def target(self, request: Request) -> tuple[str, dict[str, Any]]:
        """The target's URL and the API's parameters.

        A request that is for the API already, as scrapy-zenrows makes them, is not wrapped twice.
        """
        url, own = request.url, dict[str, str]()
        if urlsplit(url).netloc in self._own_hosts and (inside := self._executor.unwrap(url))[0]:
            url, own = inside
        merged = {**self._params, **own, **request.meta.get("retrywise_params", {})}
        return url, {name: value for name, value in merged.items() if value is not None}

    def forwarded(
        self, request: Request, headers: list[tuple[bytes, bytes]]
    ) -> list[tuple[bytes, bytes]]:
        """The headers for the target. Those that Scrapy adds would replace the API's disguise."""
        headers = [
            it for it in headers if it[0] not in (b"Accept-Encoding", b"Proxy-Authorization")
        ]
        if str(self.target(request)[1].get("custom_headers")).lower() == "true":
            return headers
        return [it for it in headers if it not in self._stock_headers and it[0] != b"Referer"]

    def request(self, target: Request, fetch: Fetch) -> Request:
        headers = Headers([("Accept-Encoding", "gzip"), *fetch.headers])
        if credentials := target.headers.get("Proxy-Authorization"):
            headers["Proxy-Authorization"] = credentials
        method, body = target.method, target.body
        if fetch.is_downloading:
            method, body = "GET", b""
        elif json := fetch.json(body, target.headers.get("Content-Type")):
            method, body = "POST", json
        wire = _ApiRequest(fetch.url, method=method, headers=headers, body=body, meta=target.meta)
        wire.shown = f"<{wire.method} {self._executor.blank(wire.url)}>"
        return wire

    def response(self, target: Request, fetch: Fetch, answer: Response) -> Response:
        pairs = header_pairs(answer.headers)
        headers = Headers([(name, self._executor.redact(value)) for name, value in pairs])
        headers["Set-Cookie"] = _target_cookies(headers)
        if not headers.getlist("Set-Cookie"):
            del headers["Set-Cookie"]
        body = answer.body
        if not 200 <= answer.status < 300:
            # An error's code is in its body, and is needed before Scrapy would decompress it.
            with suppress(Undecodable, TooLarge):
                body = decode(body, coding_of(answer), self._executor.max_answer_bytes)
                headers.pop("Content-Encoding", None)
            body = self._executor.redact(body)
        if 300 <= answer.status < 400:
            target.meta["dont_redirect"] = True
        final = fetch.final_url(header_pairs(headers)) or ""
        asked, params = self.target(target)
        url = final if final.startswith(("http://", "https://")) else asked
        kind = type(answer)
        if _is_mislabelled_html(headers) and "response_type" not in params:
            label = headers["Content-Type"] or b""
            headers["Content-Type"], kind = label.replace(b"text/plain", b"text/html"), HtmlResponse
        return answer.replace(cls=kind, url=url, headers=headers, body=body, request=None)

    def unwrapped(self, target: Request, page: Hit) -> Response:
        """The target's own answer, out of an envelope."""
        if 300 <= page.status < 400:
            target.meta["dont_redirect"] = True
        return response_of(page, self.target(target)[0])

    def scrub(self, error: BaseException) -> None:
        """Takes the key out of an error, and cuts off its causes, which may hold it too."""
        error.args = tuple(
            self._executor.blank(it) if isinstance(it, str) else it for it in error.args
        )
        error.__cause__ = error.__context__ = None

    def hide_key_in_logs(self, handler: object) -> None:
        """A download handler's warnings, of a large or a cut page, name the URL it was given."""
        for cls in type(handler).__mro__[:-1]:
            logging.getLogger(cls.__module__).addFilter(self._blank_record)

    def _blank_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._executor.blank(record.getMessage()), ()
        return True


def response_of(page: Hit, asked: str) -> Response:
    url, headers = page.final_url or asked, Headers(page.headers)
    kind = responsetypes.from_args(headers=headers, url=url, body=page.body)
    return kind(url, status=page.status, headers=headers, body=page.body)


def coding_of(response: Response) -> str:
    return b",".join(response.headers.getlist("Content-Encoding")).decode("latin-1")


def header_pairs(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, values in headers.items() for value in values]


class _ApiRequest(Request):
    """The `headers_received` and `bytes_received` signals get this, and may log it."""

    shown = "<a request for the API>"

    def __repr__(self) -> str:
        return self.shown


def _is_mislabelled_html(headers: Headers) -> bool:
    """The API may call a page plain text, in which a `CrawlSpider` looks for no links."""
    own, targets = (headers.get(name) or b"" for name in ("Content-Type", "Zr-Content-Type"))
    return own.startswith(b"text/plain") and b"html" in targets


def _target_cookies(headers: Headers) -> list[bytes]:
    """The API's own cookies must not be kept as the target's."""
    pairs = (it.strip() for line in headers.getlist("Zr-Cookies") for it in line.split(b";"))
    return headers.getlist("Zr-Set-Cookie") or [it + b"; Path=/" for it in pairs if it]
