"""A job's results.jsonl loads into pandas and DuckDB with the lines that the docs give."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import duckdb
import pandas
import pytest
from servers import BINARY, Sandbox

# More than DuckDB looks at by default, so the last rows have values and columns that are new to it.
INVALID_ROWS = 25_000


@pytest.fixture
def results(sandbox: Callable[..., Sandbox], tmp_path: Path) -> str:
    api = sandbox("healthy")
    first, second = api.urls(2)
    (tmp_path / "a.csv").write_text(f"url,size\n{first},9\n" + "oops,1\n" * INVALID_ROWS)
    (tmp_path / "b.csv").write_text(f'sku,url,colour,Colour\n007,{second},"ré\nd",blue\n', "utf-8")
    flags = ["--out", "job", "--base-url", api.url, "--price-per-1000", "0.28", "--quiet"]
    ran = subprocess.run(
        [BINARY, "run", "a.csv", "b.csv", *flags], cwd=tmp_path, env={"ZENROWS_API_KEY": "test"}
    )
    assert ran.returncode == 1
    return str(tmp_path / "job" / "results.jsonl")


def test_pandas(results: str) -> None:
    pages = pandas.read_json(results, lines=True)
    done = pages[pages.state == "done"]
    assert len(pages) == INVALID_ROWS + 2
    assert list(done["columns"]) == [{"size": "9"}, {"colour": "ré\nd", "Colour.1": "blue"}]
    assert list(done.ids) == [[], ["007"]]
    assert str(done.fetched_at.dt.tz) == "UTC"
    assert pages.cost.sum() == pytest.approx(2 * 0.00028)


def test_duckdb(results: str) -> None:
    pages = duckdb.read_json(results, sample_size=-1)
    done = pages.filter("state = 'done'")
    rows = done.select("ids, columns['colour'], year(fetched_at) > 2000").fetchall()
    assert len(pages) == INVALID_ROWS + 2
    assert rows == [([], None, True), (["007"], "ré\nd", True)]
