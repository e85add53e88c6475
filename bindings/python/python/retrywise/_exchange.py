"""One call over `requests`: sends each try that the gate admits, and keeps what came back."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextvars import copy_context
from typing import Any

from requests import PreparedRequest, Response, exceptions
from requests.utils import select_proxy
from urllib3.exceptions import ReadTimeoutError

from ._connection import current, unsent_failure
from ._diagnose import head_size
from ._errors import InvalidRequest, NotSent, RetrywiseError
from ._gate import Call, Gate

_CHUNK = 64 * 1024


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
        gate: Gate,
        send: Callable[..., Response],
        request: PreparedRequest,
        settings: Mapping[str, Any],
        url: str,
        **terms: Any,
    ) -> None:
        self._gate, self._send, self._request, self._settings = gate, send, request, settings
        self._rewind = _rewinder(request.body)
        if self._rewind is None:
            terms.update(retries=0, fallback=False)
        try:
            self._call: Call = gate.call(request.method or "GET", url, strict=False, **terms)
        except InvalidRequest as error:
            raise RequestInvalid(str(error)) from None
        self._response: Response | None = None
        self._error: exceptions.RequestException | None = None

    def run(self) -> Response:
        """Sends whatever tries are left, and gives the last answer or raises the last failure."""
        with self._call as call:
            while (timeout := call.admit()) is not None and self._try(timeout):
                pass
        report = call.report()
        if self._response is not None:
            self._response.report = report  # type: ignore[attr-defined]
            if self._error is None:
                return self._response
        error = self._error or RequestNotSent(report)
        error.report = report  # type: ignore[attr-defined]
        error.request, error.response = self._request, self._response
        raise error

    async def send_tries(self, executor: Executor) -> None:
        """Sends every try on a thread, and waits between them on none. `run` has the result."""
        call = self._call
        sending: Future[bool] | None = None
        try:
            while (timeout := await call.admit_async()) is not None:
                sending = executor.submit(copy_context().run, self._try, timeout)
                if not await asyncio.wrap_future(sending):
                    break
        finally:
            if sending is None:
                call.leave()
            else:
                # Cancelling cannot stop a thread, so its try keeps the slot until it ends.
                sending.add_done_callback(lambda _: call.leave())

    def _try(self, timeout: float) -> bool:
        """Sends one try and settles it. Says whether another may follow."""
        call, request, settings = self._call, self._request, dict(self._settings)
        if call.tries and self._rewind:
            self._rewind()
        deadline = None
        if settings.get("timeout") is None:
            settings["timeout"], deadline = timeout, time.monotonic() + timeout
        if self._gate.is_api:
            base, _, current.secret_query = call.url.partition("?")
            # The key is the first parameter.
            request.url = f"{base}?{current.secret_query.partition('&')[2]}"
        response = None
        try:
            response = self._send(request, **settings)
            body = self._read(response, deadline)
        except exceptions.RequestException as error:
            return self._failed(error, response)
        except ValueError:
            # http.client refuses a bad header or timeout before it writes anything.
            call.failed("malformed")
            raise
        finally:
            current.secret_query = current.connect_error = None
        self._response, self._error = response, None
        headers = list(response.headers.items())
        size = self._sent() + head_size(headers) + (response.raw.tell() or len(body))
        return call.answered(response.status_code, headers, body, wire_bytes=size) is not None

    def _read(self, response: Response, deadline: float | None) -> bytes:
        """Reads the body now, since a try whose body breaks off has failed."""
        # urllib3 1.26 would pass a short body off as whole.
        response.raw.enforce_content_length = True
        is_page = 200 <= response.status_code < 300
        if is_page and self._settings.get("stream"):
            return b""
        chunks, size, is_late = [], 0, False
        try:
            for chunk in response.iter_content(_CHUNK):
                chunks.append(chunk)
                size += len(chunk)
                if size > self._gate.max_answer_bytes:
                    raise AnswerTooLarge(
                        "the answer is too large; raise limits.answer to accept it"
                    )
                if is_late:
                    raise exceptions.ReadTimeout("the answer did not end within the timeout")
                # If this chunk is the last, the page is whole and paid for, so it is kept.
                is_late = deadline is not None and time.monotonic() > deadline
        except BaseException:
            response.close()
            raise
        body = b"".join(chunks)
        if self._gate.is_api and not is_page:
            body = self._gate.redact(body)
            if location := response.headers.get("Location"):
                response.headers["Location"] = self._gate.redact(location)
        response._content = body
        return body

    def _failed(self, error: exceptions.RequestException, head: Response | None) -> bool:
        proxy = select_proxy(self._request.url or "", self._settings.get("proxies"))
        unsent = unsent_failure(via_proxy=bool(proxy))
        failure = unsent or _failure(error, answer_began=head is not None)
        # requests calls a stalled body a ConnectionError, and a stalled handshake a ReadTimeout.
        if failure == "read-timeout" and not isinstance(error, exceptions.ReadTimeout):
            error = exceptions.ReadTimeout(*error.args)
        elif unsent and isinstance(error, exceptions.ReadTimeout):
            error = exceptions.ConnectTimeout(*error.args)
        if (redacted := self._gate.redact(str(error))) != str(error):
            error = type(error)(redacted)
        self._error = error
        size = 0 if unsent else self._sent()
        if head is None:
            return self._call.failed(failure, wire_bytes=size) is not None
        headers = list(head.headers.items())
        size += head_size(headers) + head.raw.tell()
        wait = self._call.failed(failure, status=head.status_code, headers=headers, wire_bytes=size)
        return wait is not None

    def _sent(self) -> int:
        headers = self._request.headers
        length = headers.get("Content-Length", "")
        body = int(length) if length.isdigit() else 0
        return len(self._request.url or "") + head_size(headers.items()) + body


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
    return "cut-body" if answer_began else "reset"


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
