"""The caller's own page checks."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

logger = logging.getLogger("retrywise")


@dataclass(frozen=True, slots=True)
class Page:
    """A successful answer that has passed the policy's checks, as `reject_if` sees it."""

    url: str
    """The target's, as it was asked for."""
    status: int
    headers: Mapping[str, str] = field(repr=False)
    """With their names in lower case."""
    body: bytes = field(repr=False)


PageRules = Mapping[str, Callable[[Page], object]]


def first_to_reject(rules: PageRules, page: Page) -> str | None:
    """A rule that raises rejects nothing, or a bug in it would buy each page on every route."""
    for name, is_bad in rules.items():
        try:
            if is_bad(page):
                return name
        except Exception:
            logger.exception("The page check %r failed, so the page is kept", name)
    return None
