"""Retries that know what you pay for."""

from ._core import __version__
from ._errors import CallFailed, InvalidRequest, NotSent, PolicyError, RetrywiseError
from ._policy import Policy
from ._report import Reason, Report, Try, Usage

__all__ = [
    "CallFailed",
    "InvalidRequest",
    "NotSent",
    "Policy",
    "PolicyError",
    "Reason",
    "Report",
    "RetrywiseError",
    "Try",
    "Usage",
    "__version__",
]
