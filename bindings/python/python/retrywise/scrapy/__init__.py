"""The policy as a Scrapy add-on: `ADDONS = {"retrywise.scrapy.Addon": 1000}`.

A download handler passes the gate just before each send, and is the only part that sees the API's
URL. A middleware hands a request that must wait back to the scheduler, which asks the core for
the next.
"""

from .._versions import require

require("Scrapy", (2, 18))

from ._addon import Addon  # noqa: E402
from ._crawl import BadPage, MissingPage, Refused  # noqa: E402

__all__ = ["Addon", "BadPage", "MissingPage", "Refused"]
