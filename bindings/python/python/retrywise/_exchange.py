"""One call over `requests`: sends each try, and keeps what came back."""

from __future__ import annotations

import asyncio
import io
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from http.client import HTTPException, IncompleteRead, RemoteDisconnected, responses
from typing import Any

from requests import PreparedRequest, Request, Response, exceptions
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from requests.utils import select_proxy
from urllib3 import HTTPResponse
from urllib3.exceptions import InvalidChunkLength, ReadTimeoutError

from ._cache import Hit, Sender
from ._coding import TooLarge, Undecodable, UnknownCoding, decode
from ._connection import current, unsent_failure
from ._diagnose import head_size
from ._errors import InvalidRequest, NotSent, RetrywiseError
from ._executor import Attempt, Executor, Wait

_CHUNK = 64 * 1024
# A session's other headers, such as its cookies and its login, are for its own API alone.
_FOR_ANY_ACCOUNT = re.compile("accept.*|connection|content-.*|transfer-encoding|user-agent", re.I)


class RequestNotSent(NotSent, exceptions.ConnectionError):
    """`NotSent`, in a form that `except requests.RequestException` catches too."""


class RequestInvalid(InvalidRequest, exceptions.InvalidURL):
    """`InvalidRequest`, likewise."""


class AnswerTooLarge(RetrywiseError, exceptions.RequestException):
    """The answer is over `limits.answer`."""


class Exchange:
    """`send` sends one request once; `settings` are its keyword arguments."""

    def __init__(
        self,
        executor: Executor,
        send: Callable[..., Response],
        request: PreparedRequest,
        settings: Mapping[str, Any],
        url: str,
        **terms: Any,
    ) -> None:
        self._executor, self._send, self._request = executor, send, request
        self._settings = settings
        self._rewind = _rewinder(request.body)
        if self._rewind is None:
            terms.update(retries=0, fallback=False)
        try:
            self.fetch = executor.fetch(request.method or "GET", url, strict=False, **terms)
        except InvalidRequest as error:
            raise RequestInvalid(str(error)) from None
        if request.body or settings.get("stream") or settings.get("cert"):
            self.fetch.bypass_cache()
        if not executor.is_api:
            proxy = select_proxy(url, settings.get("proxies"))
            self.fetch.sender = Sender(proxy, keeps_cookies=True)
        self._received = 0
        self._response: Response | None = None
        self._error: exceptions.RequestException | None = None

    def __len__(self) -> int:
        """The size of the answer in hand."""
        return len(getattr(self._response, "_content", None) or b"")

    @property
    def scope(self) -> list[bytes] | None:
        """What shapes its answer besides its fetch. None if no other caller could take that."""
        body = self._request.body or b""
        if not isinstance(body, str | bytes) or self._settings.get("stream"):
            return None
        return [repr((self._request.headers, body)).encode()]

    def run(self) -> Response:
        """Sends the tries, and gives the `result`."""
        self.fetch.run(self._try)
        return self.result()

    def result(self) -> Response:
        """The last answer; or it raises the last failure."""
        report = self.fetch.report()
        if hit := self.fetch.hit:
            self._response, self._error = _recalled(hit, self._request), None
            if hit.final_url and not self._executor.is_api:
                self._response.url = hit.final_url
        if self._response is not None:
            # A response pickles only what `__attrs__` names.
            pickled = [*Response.__attrs__, "report", "__attrs__"]
            vars(self._response).update(report=report, __attrs__=pickled)
            if self._error is None:
                return self._response
        if report.reason == "spend_cap" and isinstance(self._error, AnswerTooLarge):
            self._error = None
        error = self._error or RequestNotSent(report)
        error.report = report  # type: ignore[attr-defined]
        error.request, error.response = self._request, self._response
        raise error

    async def send_tries(self, threads: ThreadPoolExecutor) -> Exchange:
        """Sends every try on a thread, and waits between them on none."""

        def send(attempt: Attempt) -> asyncio.Future[Wait | None]:
            self.fetch.sending = threads.submit(copy_context().run, self._try, attempt)
            return asyncio.wrap_future(self.fetch.sending)

        await self.fetch.run_async(send)
        return self

    def _try(self, attempt: Attempt) -> Wait | None:
        fetch, request, settings = self.fetch, self._request, dict(self._settings)
        if fetch.tries and self._rewind:
            self._rewind()
        deadline = None
        if settings.get("timeout") is None:
            settings["timeout"], deadline = attempt.timeout, time.monotonic() + attempt.timeout
        if fetch.is_downloading:
            base, _, query = fetch.url.partition("?")
            request, current.secret_query = Request("GET", base).prepare(), query or None
        elif self._executor.is_api:
            base, _, query = fetch.url.partition("?")
            current.secret_query = query or None
            # Only a key comes before the target.
            request.url = f"{base}?url={query.partition('url=')[2]}" if query else base
        own_headers = request.headers
        if fetch.is_downloading:
            request.headers = CaseInsensitiveDict[Any](fetch.headers)
        elif self._executor.has_accounts:
            request.headers = self._headers_for_the_account()
        is_as_written = fetch.is_plain or fetch.is_downloading
        sent = request if is_as_written else self._wrapped(own_headers.get("Content-Type"))
        self._received = 0
        response, current.new_connection = None, attempt.new_connection
        try:
            response = self._send(sent, **settings)
            response.request = request
            may_stream = response.status_code < 300 and fetch.is_plain and not fetch.needs_the_body
            is_streamed = may_stream and settings.get("stream")
            body = None if is_streamed else self._read(response, deadline)
            connection = current.connection
        except exceptions.RequestException as error:
            return self._failed(error, response)
        except ValueError:
            # http.client refuses a bad header or timeout before it writes anything.
            fetch.failed("malformed")
            raise
        finally:
            vars(current).clear()
            request.headers = own_headers  # An account's may hold its key.
        headers = list(response.headers.items())
        size = self._sent() + head_size(headers) + self._received
        wait = fetch.answered(response.status_code, headers, body, wire_bytes=size)
        if fetch.unwrapped:
            response, adapter = _recalled(fetch.unwrapped, self._request), response.connection
            response.connection = adapter  # The session follows no redirect from this one.
        self._response, self._error = fetch.keep(response), None
        if fetch.got_an_unreadable_envelope:
            self._error = exceptions.ContentDecodingError(str(fetch.report()))
        if connection and fetch.retires_connection:
            connection.is_retired = True
        return wait

    def _wrapped(self, content_type: Any) -> PreparedRequest:
        """The request for an API that has a form of its own. Its body may hold the key."""
        wrapped, body = self._request.copy(), self._request.body
        if hasattr(body, "read"):
            body = body.read()  # type: ignore[union-attr]
        elif not isinstance(body, str | bytes | bytearray | memoryview | None):
            body = b"".join(map(_as_bytes, body))
        wrapped.body = _as_bytes(body or b"")
        if json := self.fetch.json(wrapped.body, content_type and _as_bytes(content_type)):
            wrapped.method, wrapped.body = "POST", json
        for name in ("Accept", "Content-Length", "Transfer-Encoding"):
            wrapped.headers.pop(name, None)
        wrapped.prepare_content_length(wrapped.body or None)
        return wrapped

    def _headers_for_the_account(self) -> CaseInsensitiveDict[Any]:
        own = [it for it in self._request.headers.items() if _FOR_ANY_ACCOUNT.fullmatch(it[0])]
        return CaseInsensitiveDict([*own, *self.fetch.headers])

    def _read(self, response: Response, deadline: float | None) -> bytes:
        """Reads the body now, since a try whose body breaks off has failed."""
        raw, executor = response.raw, self._executor
        # urllib3 1.26 would pass a short body off as whole.
        raw.enforce_content_length = True
        # With no label it is read as it came, so that what cannot be decoded is not lost.
        coding = raw.headers.pop("Content-Encoding", "")
        try:
            response._content = encoded = self._receive(response, deadline)
            body = decode(encoded, coding, executor.max_answer_bytes)
        except TooLarge as error:
            raise AnswerTooLarge(error) from None
        except Undecodable as error:
            body = encoded
            self.fetch.bypass_cache()
            # requests hands an unknown coding to its caller, and an error's status is enough.
            is_passed_on = isinstance(error, UnknownCoding) and not executor.is_api
            if response.status_code < 300 and not is_passed_on:
                self._response = response
                raise exceptions.ContentDecodingError(error) from error
        finally:
            if coding:
                raw.headers["Content-Encoding"] = coding
        if executor.is_api and response.status_code >= 300:
            body = encoded = executor.redact(body)
            response.headers.update({k: executor.redact(v) for k, v in response.headers.items()})
        if self._settings.get("stream"):
            response.raw = _replayed(raw, encoded, coding if encoded != body else "")
        response._content = body
        return body

    def _receive(self, response: Response, deadline: float | None) -> bytes:
        chunks, is_late = [], False
        try:
            for chunk in response.iter_content(_CHUNK):
                chunks.append(chunk)
                self._received += len(chunk)
                if self._received > self.fetch.max_wire_bytes:
                    raise TooLarge
                if is_late:
                    raise exceptions.ReadTimeout("the answer did not end within the timeout")
                # If this chunk is the last, the page is whole and paid for, so it is kept.
                is_late = deadline is not None and time.monotonic() > deadline
        except BaseException as error:
            response.close()
            # requests follows a redirect whose body breaks off.
            if not (response.is_redirect and isinstance(error, exceptions.ChunkedEncodingError)):
                raise
            response._content_consumed = True
        return b"".join(chunks)

    def _failed(self, error: exceptions.RequestException, head: Response | None) -> Wait | None:
        proxy = select_proxy(self._request.url or "", self._settings.get("proxies"))
        unsent = unsent_failure(via_proxy=bool(proxy))
        failure = unsent or _failure(error, answer_began=head is not None)
        # requests calls a stalled body a ConnectionError, and a stalled handshake a ReadTimeout.
        if failure == "read-timeout" and not isinstance(error, exceptions.ReadTimeout):
            error = exceptions.ReadTimeout(*error.args)
        elif unsent and isinstance(error, exceptions.ReadTimeout):
            error = exceptions.ConnectTimeout(*error.args)
        if (redacted := self._executor.redact(str(error))) != str(error):
            error = type(error)(redacted)
        self._error = error
        size = 0 if unsent else self._sent()
        if head is None:
            return self.fetch.failed(failure, wire_bytes=size)
        headers = list(head.headers.items())
        size += head_size(headers) + self._received
        return self.fetch.failed(failure, status=head.status_code, headers=headers, wire_bytes=size)

    def _sent(self) -> int:
        headers = self._request.headers
        length = headers.get("Content-Length", "")
        body = int(length) if length.isdigit() else 0
        return len(self._request.url or "") + head_size(headers.items()) + body


def _as_bytes(part: Any) -> bytes:
    return part.encode() if isinstance(part, str) else bytes(part)


def _failure(error: exceptions.RequestException, *, answer_began: bool) -> str:
    """The name of a failure that did not come from connecting."""
    cause = error.args[0] if error.args else None
    if isinstance(error, exceptions.Timeout) or isinstance(cause, ReadTimeoutError):
        return "read-timeout"
    if isinstance(error, AnswerTooLarge):
        return "too-large"
    if isinstance(error, exceptions.ContentDecodingError):
        return "undecodable"
    if isinstance(error, exceptions.InvalidURL | exceptions.InvalidSchema):
        return "malformed"
    if isinstance(error, exceptions.InvalidHeader) or any(map(_is_malformed, _causes(error))):
        return "malformed-answer"
    return "cut-body" if answer_began else "reset"


def _causes(error: BaseException) -> Iterator[BaseException]:
    """requests and urllib3 each wrap the error underneath as an argument."""
    for cause in error.args:
        if isinstance(cause, BaseException):
            yield cause
            yield from _causes(cause)


def _is_malformed(error: BaseException) -> bool:
    if isinstance(error, InvalidChunkLength):
        return bool(error.length)
    was_cut = isinstance(error, RemoteDisconnected | IncompleteRead)
    return isinstance(error, HTTPException) and not was_cut


def _replayed(raw: Any, body: bytes, coding: str) -> HTTPResponse:
    """A `raw` for the caller who asked to stream an answer that had to be read."""
    headers = raw.headers.copy()
    headers.pop("Transfer-Encoding", None)
    if not coding:
        headers.pop("Content-Encoding", None)
    again = HTTPResponse(
        io.BytesIO(body),
        headers,
        raw.status,
        raw.version,
        reason=raw.reason,
        preload_content=False,
        decode_content=False,
        enforce_content_length=False,
    )
    again._original_response = raw._original_response  # Its cookies are read from there.
    return again


def _recalled(hit: Hit, request: PreparedRequest) -> Response:
    raw = HTTPResponse(
        io.BytesIO(hit.body),
        hit.headers,  # type: ignore[arg-type]
        hit.status,
        reason=responses.get(hit.status),
        preload_content=False,
    )
    response = HTTPAdapter().build_response(request, raw)
    response._content = hit.body
    return response


def _rewinder(body: Any) -> Callable[[], object] | None:
    """What readies the body for another try, or None if it can be sent only once."""
    if body is None or isinstance(body, str | bytes | bytearray | memoryview):
        return lambda: None
    try:
        start = body.tell()
        body.seek(start)
    except (AttributeError, OSError):
        return None
    return lambda: body.seek(start)
