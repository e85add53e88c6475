"""Extract's prepared domains. These routes fetch no page and cost nothing, so none is retried."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from requests import Response, Session

from ._errors import InvalidRequest, RetrywiseError


class PreparedDomainError(RetrywiseError):
    """A refusal of `prepare_domain` or `prepared_domain_status`. `problem` is its whole body."""

    def __init__(
        self, status_code: int, problem: dict[str, Any] | None, *, retry_after: float | None = None
    ) -> None:
        super().__init__(status_code, problem)
        self.status_code, self.problem, self.retry_after = status_code, problem, retry_after
        texts = {name: it for name, it in (problem or {}).items() if isinstance(it, str)}
        self.code, self.detail, self.reason = map(texts.get, ("code", "detail", "reason"))
        self._title = texts.get("title") or "Prepared-domains request failed"

    def __str__(self) -> str:
        why = self.detail or self.code
        return f"{self.status_code} {self._title}" + (f": {why}" if why else "")

    @classmethod
    def from_response(cls, response: Response) -> PreparedDomainError:
        seconds = math.nan
        with suppress(ValueError):
            seconds = float(response.headers.get("Retry-After", ""))
        retry_after = seconds if 0 <= seconds < math.inf else None
        return cls(response.status_code, json_object(response), retry_after=retry_after)


def json_object(response: Response) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    return None


def ask(
    session: Session, api_url: str, headers: dict[str, str], domain: str, urls: list[str] | None
) -> dict[str, Any]:
    """Submits a domain with these example URLs, or with none reads its status."""
    if not (isinstance(domain, str) and domain.strip()):
        raise InvalidRequest("domain must be a non-empty string, like example.com")
    url = f"{api_url.rstrip('/')}/extract/prepared-domains"
    if urls is None:
        response = session.request("GET", f"{url}/{quote(domain, safe='')}", headers=headers)
    else:
        submitted = {"domain": domain, "example_urls": urls}
        response = session.request("POST", url, json=submitted, headers=headers)
    if response.status_code >= 300 or (status := json_object(response)) is None:
        raise PreparedDomainError.from_response(response)
    return status
