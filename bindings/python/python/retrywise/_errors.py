"""The exceptions that are our own. A transport's failure keeps its library's type."""

from typing import Any

from ._report import Report


class RetrywiseError(Exception):
    """The base of every exception that retrywise defines."""


class PolicyError(RetrywiseError, ValueError):
    """A setting, key or base URL that cannot be used."""


class InvalidRequest(RetrywiseError, ValueError):
    """A request that cannot be sent as it is."""


class CallFailed(RetrywiseError):
    """A call that ended without a page. `report` says why."""

    response: Any = None
    """An answer that came whole and is no page, such as one that cannot be decoded."""

    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,)


class NotSent(CallFailed):
    """A call that the policy ended before its first try, so nothing was charged."""


class JobError(RetrywiseError):
    """A job's folder or input that cannot be used."""


class JobStopped(JobError):
    """A run that has left work for another, as at a spend cap. Nothing is lost."""
