"""Measures reading a job's pages again for new fields, and exporting a large job."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

from rig import RETRYWISE, Usage, arguments, measure, sandbox, scratch_folder, table

FIELDS = ["--schema=product", "--field=title=h1"]


def succeed(*words: object) -> Usage:
    usage = measure([RETRYWISE, *words])
    if usage.exit_code:
        raise SystemExit(usage.stderr)
    return usage


def figures(usage: Usage) -> list[str]:
    return [f"{usage.seconds:.1f} s", f"{usage.cpu:.1f} s", f"{usage.peak_mib:.0f} MiB"]


def read_again(folder: Path, pages: int) -> None:
    """Fetches the pages with no fields, and then times a run with them and one with no news."""
    listing = folder / "urls.csv"
    with listing.open("w") as file:
        file.write("url,id,colour\n")
        file.writelines(f"https://shop{i % 100}.test/item/{i},{i:07},écru\n" for i in range(pages))
    with sandbox(slots=100, latency="0") as api:
        run = ["run", listing, "--out", folder / "job", "--quiet", "--base-url", api.base_url]
        succeed(*run)
        rows = [[name, *figures(succeed(*run, *FIELDS))] for name in ("New", "The same")]
    table([f"Fields of {pages:,} pages", "Time", "CPU", "Peak memory"], rows)


def multiply(job: Path, times: int) -> None:
    """Repeats the job's rows in its store, which is all that an export reads."""
    tables = {
        "requests": {"id", "page"},
        "pages": {"id", "request"},
        "changes": {"id", "request"},
        "ids": {"request"},
        "cells": {"request"},
    }
    with closing(sqlite3.connect(job / "job.sqlite")) as store, store:
        (rows,) = store.execute("SELECT count(*) FROM requests").fetchone()
        for name, keys in tables.items():
            columns = [row[1] for row in store.execute(f"PRAGMA table_info({name})")]
            values = ", ".join(f"{key} + :offset" if key in keys else key for key in columns)
            copy = f"SELECT {values.replace('identity', 'NULL')} FROM {name} WHERE {min(keys)}"
            for offset in range(rows, rows * times, rows):
                store.execute(f"INSERT INTO {name} {copy} <= {rows}", {"offset": offset})


def export(folder: Path, rows: int) -> None:
    results = []
    for flags in ["-o out.csv", "-o out.jsonl", "-o out.xlsx", "--changes -o out.csv"]:
        *words, file = flags.split()
        usage = succeed("export", folder / "job", *words, folder / file)
        size = (folder / file).stat().st_size
        results.append([f"`{flags}`", *figures(usage), f"{size / 1e6:.0f} MB"])
    table([f"Export of {rows:,} rows", "Time", "CPU", "Peak memory", "File"], results)


def main() -> None:
    pages = 200 if arguments(__doc__).parse_args().quick else 100_000
    folder = scratch_folder()
    read_again(folder, pages)
    multiply(folder / "job", 10)
    export(folder, 10 * pages)


if __name__ == "__main__":
    main()
