"""Retries that know what you pay for."""

from importlib import import_module

from ._core import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._errors import (
        CallFailed,
        InvalidRequest,
        JobError,
        JobStopped,
        NotSent,
        PolicyError,
        RetrywiseError,
    )
    from ._job import AsyncJob, Job
    from ._many import Result
    from ._page_rules import Page
    from ._policy import Policy
    from ._prepared_domains import PreparedDomainError
    from ._report import FieldValue, Reason, Report, Try, Usage, report_of
    from ._row import Row
    from ._zenrows import ZenRowsClient, is_no_data_extracted
else:
    # The command needs none of these, and a job none of those that load `requests`.
    _MODULES = "_report _errors _page_rules _policy _row _job _prepared_domains _many _zenrows"

    def __getattr__(name: str) -> object:
        for module in _MODULES.split() if name in __all__ else ():
            if value := vars(import_module(f".{module}", __name__)).get(name):
                return globals().setdefault(name, value)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "AsyncJob",
    "CallFailed",
    "FieldValue",
    "InvalidRequest",
    "Job",
    "JobError",
    "JobStopped",
    "NotSent",
    "Page",
    "Policy",
    "PolicyError",
    "PreparedDomainError",
    "Reason",
    "Report",
    "Result",
    "RetrywiseError",
    "Row",
    "Try",
    "Usage",
    "ZenRowsClient",
    "__version__",
    "is_no_data_extracted",
    "report_of",
]
