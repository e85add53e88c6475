"""A job's rows: those that it gives, and those that a program adds."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from ._errors import JobError
from ._report import FieldValue

State = Literal["done", "rejected", "exhausted", "uncertain", "invalid", "pending"]

# Each batch is one commit, and no more than this is held in memory.
_ROWS_IN_A_BATCH = 5000


class Row(dict[str, Any]):
    """A line of `results.jsonl`. Each key is an attribute too."""

    __slots__ = ("_folder",)

    url: str
    state: State
    reason: str | None
    status: int | None
    code: str | None
    missing: bool
    ids: list[str]
    columns: dict[str, str]
    fields: dict[str, FieldValue] | None
    changed: bool | None
    credits: int
    final_url: str | None
    content_type: str | None
    depth: int
    parent: str | None

    def __init__(self, folder: Path, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self._folder = folder

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"a row has no {name!r}") from None

    @property
    def path(self) -> Path | None:
        """The file of its page, if it is `done`."""
        return self._folder / self["file"] if self["file"] else None

    def read(self) -> bytes:
        """The exact bytes of its page. Raises `JobError` unless it is `done`."""
        if not self["file"]:
            raise JobError(f"{self.url} is {self.state}, and has no page; check row.state first")
        with open(f"{self._folder}/{self['file']}", "rb", buffering=0) as file:
            return file.readall()


def table(folder: Path, arrays: Iterable[str]) -> list[Row]:
    """Rows in which each field and each input column is also a key, as a data frame wants them."""
    rows = [Row(folder, values) for array in arrays for values in json.loads(array)]
    # A key must mean the same in every row, though a row with no page has no fields.
    taken = set(rows[0]) if rows else set()
    for prefix, part in (("field_", "fields"), ("input_", "columns")):
        for name in dict.fromkeys(name for row in rows for name in row[part] or ()):
            key = name
            while key in taken:
                key = prefix + key
            taken.add(key)
            for row in rows:
                row[key] = (row[part] or {}).get(name)
    return rows


def batches(rows: Any, url_column: str | None) -> Iterator[list[str]]:
    """URLs, dicts or a data frame, as JSON objects."""
    if isinstance(rows, str | bytes | Mapping):
        rows = [rows]
    elif hasattr(rows, "iter_rows"):  # Polars
        rows = rows.iter_rows(named=True)
    elif hasattr(rows, "iterrows"):  # pandas, which has floats for whole numbers beside a gap
        frame = rows.convert_dtypes().astype(object)
        rows = frame.where(frame.notna(), None).to_dict("records")
    objects = (_as_json(row, url_column or "url") for row in rows)
    return iter(lambda: list(islice(objects, _ROWS_IN_A_BATCH)), [])


def _as_json(row: object, url_column: str) -> str:
    given = row if isinstance(row, Mapping) else {url_column: row}
    # Only NaN differs from itself, and it stands for an empty cell.
    cells = {str(name): it for name, it in given.items() if not isinstance(it, float) or it == it}
    return json.dumps(cells, default=_as_text)


def _as_text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
