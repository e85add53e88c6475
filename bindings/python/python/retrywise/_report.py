"""What a call did, and why it ended."""

from dataclasses import asdict, dataclass, field
from decimal import Decimal
from typing import Any, Literal

FieldValue = str | list[str] | None

Reason = Literal[
    "success",
    "permanent",
    "maybe_charged",
    "account",
    "retries",
    "time_limit",
    "budget",
    "parked",
    "spend_cap",
    "queue_timeout",
    "bad_page",
    "offline",
    "skipped",
    "duplicate",
]


@dataclass(frozen=True, slots=True)
class Try:
    """One try of a call."""

    status: int | None
    code: str | None
    """The provider's error code, such as `RESP001`, or why the page is bad or missing."""
    failure: str | None
    """How the transport failed, such as `read-timeout`."""
    verdict: Literal["success", "transient", "permanent"]
    charged: Literal["no", "maybe", "yes"]
    fault: str
    credits: int
    credits_uncertain: int
    bytes: int
    seconds: float
    wait: float | None
    """The wait that the policy chose after this try, if it chose to retry."""
    route: str = ""
    """The name of the route that it took, such as `basic`."""
    cost: Decimal | None = None
    """In money, if its account has a price."""


@dataclass(frozen=True, slots=True)
class Report:
    """What a call did, and why it ended. `str()` gives it in words, with what to do next."""

    reason: Reason
    tries: tuple[Try, ...]
    credits: int
    credits_uncertain: int
    bytes: int
    retry_after: float | None
    """Seconds to stay away: the server's own figure, or what is left of a pause or a park."""
    fell_back: bool
    """Whether Autoparse stood in for Extract."""
    transient: bool
    """Whether the same call may succeed later, with nothing changed and nothing paid twice."""
    message: str = field(repr=False)
    route: str | None = None
    """The route of the last try."""
    cost: Decimal | None = None
    """In money, uncertain credits included, if there is a price."""
    cached: bool = False
    """Whether the page came from the cache."""
    cached_at: str | None = None
    """When such a page was first fetched, in RFC 3339."""
    missing: bool = False
    """Whether the site has no such page: a 404 or 410, a `missing_` rule, or a redirect home."""
    fields: dict[str, FieldValue] | None = field(default=None, hash=False)
    """The policy's fields, read from the page. `None` if it has none, or no good page came."""

    def __str__(self) -> str:
        return self.message

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that `retrywise fetch --json` has for a report."""
        fields = asdict(self)
        del fields["transient"], fields["message"]
        for each in (fields, *fields["tries"]):
            each["cost"] = None if each["cost"] is None else f"{each['cost']:f}"
        return {**fields, "tries": list(fields["tries"])}


@dataclass(frozen=True, slots=True)
class Usage:
    """What a client has spent, and what it is doing now."""

    credits: int
    credits_uncertain: int
    bytes: int
    in_flight: int
    slots: int
    waiting: int
    cost: Decimal | None = None
    """In money, over all accounts, if there is a price."""


def report_of(outcome: object) -> Report:
    """The `report` of a response or an exception, in a form that type checkers follow."""
    report = getattr(outcome, "report", None)
    if not isinstance(report, Report):
        raise TypeError(f"this {type(outcome).__name__} did not come through retrywise")
    return report
