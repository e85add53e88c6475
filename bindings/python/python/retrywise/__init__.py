"""Retries that know what you pay for."""

from ._core import __version__
from ._errors import CallFailed, InvalidRequest, NotSent, PolicyError, RetrywiseError
from ._many import Result
from ._page_rules import Page
from ._policy import Policy
from ._prepared_domains import PreparedDomainError
from ._report import FieldValue, Reason, Report, Try, Usage, report_of
from ._zenrows import ZenRowsClient, is_no_data_extracted

__all__ = [
    "CallFailed",
    "FieldValue",
    "InvalidRequest",
    "NotSent",
    "Page",
    "Policy",
    "PolicyError",
    "PreparedDomainError",
    "Reason",
    "Report",
    "Result",
    "RetrywiseError",
    "Try",
    "Usage",
    "ZenRowsClient",
    "__version__",
    "is_no_data_extracted",
    "report_of",
]
