"""An HTTP client for Crawlee, with which retrywise is the only retry layer."""

from ._client import RetrywiseHttpClient

__all__ = ["RetrywiseHttpClient"]
