"""An HTTP client for Crawlee, with which retrywise is the only retry layer."""

from .._versions import require

require("Crawlee", (1, 11))

from ._client import RetrywiseHttpClient  # noqa: E402

__all__ = ["RetrywiseHttpClient"]
