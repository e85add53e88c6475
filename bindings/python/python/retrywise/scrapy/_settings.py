"""Turns Scrapy's settings into an executor."""

import json
import logging
import os
from collections.abc import Mapping
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from .._errors import PolicyError
from .._executor import Executor
from .._policy import Policy, as_policy

logger = logging.getLogger("retrywise.scrapy")

_UNUSED = {
    "RETRY_HTTP_CODES": "use retry_statuses and final_statuses in RETRYWISE_POLICY",
    "RETRY_EXCEPTIONS": "use retry_uncertain in RETRYWISE_POLICY",
    "RETRY_PRIORITY_ADJUST": "a retry goes first once its wait is over",
}


def executor_from(settings: BaseSettings) -> Executor:
    for name, instead in _UNUSED.items():
        if _is_set(settings, name):
            logger.warning("%s has no effect with retrywise: %s", name, instead)
    base_url = settings.get("RETRYWISE_BASE_URL")
    # A key that came out empty must give an error, never a crawl from the user's own address.
    names = ("RETRYWISE_API_KEY", "ZENROWS_API_KEY", "RETRYWISE_BASE_URL", "RETRYWISE_PARAMS")
    policy = _own_policy(settings["RETRYWISE_POLICY"]).over(_scrapy_policy(settings))
    wants_an_api = any(name in settings for name in names) or policy._native.has_routes("zenrows")
    implied = "zenrows" if wants_an_api else "direct"
    provider = settings.get("RETRYWISE_PROVIDER") or implied
    variable = policy._native.key_variable(os.fspath(provider))
    key = settings.get("RETRYWISE_API_KEY") or (variable and settings.get(variable))
    base_url = None if provider == "direct" else base_url
    return Executor(provider, policy, key=key, base_url=base_url)


def _own_policy(value: Policy | Mapping[str, Any] | str | os.PathLike[str] | None) -> Policy:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise PolicyError(f"RETRYWISE_POLICY is not valid JSON: {error}") from None
    if isinstance(value, Mapping):
        return Policy(**value)
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.endswith(".toml")):
        return Policy.from_file(value)
    return as_policy(value)


def _scrapy_policy(settings: BaseSettings) -> Policy:
    """What Scrapy's own settings say, in the policy's words."""
    said: dict[str, Any] = {}
    if _is_set(settings, "RETRY_TIMES"):
        said["retries"] = settings.getint("RETRY_TIMES")
    if timeout := settings.getfloat("DOWNLOAD_TIMEOUT"):
        said["timeout"] = timeout
    if concurrency := settings.getint("CONCURRENT_REQUESTS"):
        said["concurrency"] = concurrency
    if jobdir := settings["JOBDIR"]:
        # One cap covers the whole job, however often it is resumed.
        said["ledger"] = os.path.abspath(os.path.join(jobdir, "ledger.sqlite"))
    return Policy(**said)


def _is_set(settings: BaseSettings, name: str) -> bool:
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["default"]
