"""Refuses a framework that is too old, before its own import errors would."""

import re
from importlib.metadata import version


def require(package: str, oldest: tuple[int, int]) -> None:
    found = version(package)
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < oldest:
        needed = f"{package} {oldest[0]}.{oldest[1]} or later"
        raise ImportError(f"retrywise needs {needed}, and this is {found}; upgrade it.")
