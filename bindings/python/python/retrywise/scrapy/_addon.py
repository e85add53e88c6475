"""Puts our parts in place, around the scheduler and the download handlers that the project has."""

from scrapy.downloadermiddlewares.retry import RetryMiddleware as StockRetryMiddleware
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings

from ._crawl import Crawl
from ._fingerprint import INNER_FINGERPRINTER, Fingerprinter
from ._handler import INNER_HANDLERS, HttpHandler, HttpsHandler
from ._middleware import HoldMiddleware, RetryMiddleware
from ._scheduler import INNER_SCHEDULER, WaitingScheduler


class Addon:
    """Replaces Scrapy's retries with the retrywise policy."""

    def update_settings(self, settings: Settings) -> None:
        settings.setdefault_in_component_priority_dict("EXTENSIONS", Crawl, 0)

        middlewares = "DOWNLOADER_MIDDLEWARES"
        settings.set_in_component_priority_dict(middlewares, StockRetryMiddleware, None)
        settings.setdefault_in_component_priority_dict(middlewares, RetryMiddleware, 550)
        settings.setdefault_in_component_priority_dict(middlewares, HoldMiddleware, 990)

        settings.set(INNER_SCHEDULER, settings["SCHEDULER"], "addon")
        _replace(settings, "SCHEDULER", WaitingScheduler)

        fingerprinter = "REQUEST_FINGERPRINTER_CLASS"
        settings.set(INNER_FINGERPRINTER, settings[fingerprinter], "addon")
        _replace(settings, fingerprinter, Fingerprinter)

        # Only the project's own: with no reactor, Scrapy changes its defaults after this.
        settings.set(INNER_HANDLERS, dict(settings["DOWNLOAD_HANDLERS"]), "addon")
        handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
        for ours in (HttpHandler, HttpsHandler):
            if handlers.get(ours.scheme):
                _replace(settings["DOWNLOAD_HANDLERS"], ours.scheme, ours)

        # Scrapy's own default would hang up on pages that the API is about to charge for.
        settings.set("DOWNLOAD_TIMEOUT", 0, "addon")

    def __repr__(self) -> str:
        return "retrywise.scrapy.Addon"


def _replace(settings: BaseSettings, name: str, value: object) -> None:
    # With no reactor, Scrapy sets its own handlers at the project's priority, and ours must win.
    settings.set(name, value, max(settings.getpriority(name) or 0, SETTINGS_PRIORITIES["project"]))
