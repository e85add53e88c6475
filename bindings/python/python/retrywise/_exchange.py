"""One call over `requests`: sends each try, and keeps what came back."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from requests import PreparedRequest, Response, exceptions
from requests.utils import select_proxy
from urllib3.exceptions import ReadTimeoutError

from ._connection import current, unsent_failure
from ._diagnose import head_size
from ._errors import InvalidRequest, NotSent, RetrywiseError
from ._executor import Attempt, Executor, Wait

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
        self._response: Response | None = None
        self._error: exceptions.RequestException | None = None

    def __len__(self) -> int:
        """The size of the answer in hand."""
        return len(getattr(self._response, "_content", None) or b"")

    def run(self) -> Response:
        """Sends whatever tries are left, and gives the last answer or raises the last failure."""
        self.fetch.run(self._try)
        report = self.fetch.report()
        if self._response is not None:
            self._response.report = report  # type: ignore[attr-defined]
            if self._error is None:
                return self._response
        error = self._error or RequestNotSent(report)
        error.report = report  # type: ignore[attr-defined]
        error.request, error.response = self._request, self._response
        raise error

    async def send_tries(self, threads: ThreadPoolExecutor) -> Exchange:
        """Sends every try on a thread, and waits between them on none. `run` has the result."""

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
        if self._executor.is_api:
            base, _, current.secret_query = fetch.url.partition("?")
            # The key is the first parameter.
            request.url = f"{base}?{current.secret_query.partition('&')[2]}"
        response, current.new_connection = None, attempt.new_connection
        try:
            response = self._send(request, **settings)
            body, connection = self._read(response, deadline), current.connection
        except exceptions.RequestException as error:
            return self._failed(error, response)
        except ValueError:
            # http.client refuses a bad header or timeout before it writes anything.
            fetch.failed("malformed")
            raise
        finally:
            vars(current).clear()
        self._response, self._error = response, None
        headers = list(response.headers.items())
        size = self._sent() + head_size(headers) + (response.raw.tell() or len(body))
        wait = fetch.answered(response.status_code, headers, body, wire_bytes=size)
        if connection and fetch.retires_connection:
            connection.is_retired = True
        return wait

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
                if size > self._executor.max_answer_bytes:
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
        if self._executor.is_api and not is_page:
            body = self._executor.redact(body)
            if location := response.headers.get("Location"):
                response.headers["Location"] = self._executor.redact(location)
        response._content = body
        return body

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
        size += head_size(headers) + head.raw.tell()
        return self.fetch.failed(failure, status=head.status_code, headers=headers, wire_bytes=size)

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
