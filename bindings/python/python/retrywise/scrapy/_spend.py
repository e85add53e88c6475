"""Keeps what a crawl has spent in its JOBDIR, so that one cap covers the whole job."""

from pathlib import Path

from .._errors import PolicyError
from .._executor import Executor


class SpendFile:
    def __init__(self, executor: Executor, jobdir: str) -> None:
        self._executor, self._path = executor, Path(jobdir, "spend.json")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if self._path.exists():
                executor.carry_over(self._path.read_bytes())
        except PolicyError as error:
            raise PolicyError(
                f"cannot read what the crawl has spent from {self._path}: {error}. "
                "Restore the file, or delete it to count from 0"
            ) from None

    def save(self) -> None:
        new = self._path.with_suffix(".new")
        new.write_text(self._executor.spend_record(), encoding="utf-8")
        new.replace(self._path)
