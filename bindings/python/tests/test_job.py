"""`Job` and `AsyncJob`, on real sockets and in real processes. Their rules are tested in Rust."""

import asyncio
import json
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pandas
import pytest
from IPython.core.interactiveshell import InteractiveShell
from retrywise import AsyncJob, Job, JobError, JobStopped, Policy, PolicyError
from servers import BINARY, KEY, OWN_PROXY, Reply

URLS = [f"https://shop.test/{n}" for n in range(30)]


def echo(delay=0):
    return lambda seen: Reply(body=f"<h1>{seen.query['url']}</h1>".encode(), delay=delay)


def job_at(folder, api, kind=Job, **settings):
    return kind(folder, api_key=KEY, base_url=api.url, policy=Policy(**settings))


def test_rows_come_as_they_end_and_more_can_be_added_meanwhile(serve, tmp_path):
    api = serve(echo())
    with job_at(tmp_path, api, fields={"title": "h1"}) as job:
        assert job.add([URLS[0], URLS[0], "ftp://shop.test/"]) == 1
        rows = []
        for row in job.run():
            rows.append(row)
            job.add(URLS[: len(rows)])
        assert [row.state for row in rows] == ["invalid", *["done"] * 30]
    assert (rows[1].read(), rows[1].fields) == (f"<h1>{URLS[0]}</h1>".encode(), {"title": URLS[0]})
    assert pickle.loads(pickle.dumps(rows[1])).read() == rows[1].path.read_bytes()
    with pytest.raises(JobError, match="invalid"):
        rows[0].read()
    assert ([*job.run()], job.status()["credits"], len(api.seen)) == ([], 30, 30)


def test_a_data_frame_goes_in_and_comes_out(serve, tmp_path):
    frame = pandas.DataFrame({"link": URLS[:2], "id": [7, None], "state": ["WA", None]})
    with job_at(tmp_path, serve(echo()), fields={"title": "h1"}) as job:
        job.add(frame, url_column="link")
        job.add({"url": URLS[2], "params": {"js_render": True}, "size": float("nan")})
        list(job.run())
        table = pandas.DataFrame(job.rows())
    assert (list(table.title), list(table.ids)) == (URLS[:3], [["7"], [], []])
    assert (list(table.credits), table.input_state[0], "size" in table) == ([1, 1, 5], "WA", False)


def test_an_inputs_value_never_stands_for_the_field_of_a_row_with_no_page(serve, tmp_path):
    with job_at(tmp_path, serve(404, echo()), fields={"title": "h1"}, concurrency=1) as job:
        job.add({"url": url, "title": "mine"} for url in URLS[:2])
        list(job.run())
        done, rejected = sorted(job.rows(), key=lambda row: row.state)
    assert (done.title, done.input_title) == (done.url, "mine")
    assert (rejected.title, rejected.input_title) == (None, "mine")


def test_the_command_and_a_program_share_a_folder_and_its_cap(serve, tmp_path):
    api, listing, folder = serve(echo()), tmp_path / "urls.txt", tmp_path / "job"
    listing.write_text("\n".join(URLS))
    run = [BINARY, "run", listing, "--out", folder, "--base-url", api.url]
    env = {"ZENROWS_API_KEY": KEY}
    assert subprocess.run([*run, "--max-credits", "10"], env=env).returncode == 3
    assert Job(folder).status()["done"] == 10
    given = []
    for _ in range(2):
        with job_at(folder, api, max_credits=20) as job:
            assert job.add(listing) == 0
            with pytest.raises(JobStopped, match="Raise max_credits"):
                given.extend(row.url for row in job.run())
    assert len(given) == len(set(given)) == len(api.seen) == 20
    assert (subprocess.run(run, env=env).returncode, len(api.seen)) == (0, 30)


def test_an_exception_ends_the_loop_at_once_and_its_row_comes_again(serve, tmp_path):
    held = threading.Event()
    api = serve(200, Reply(until=held))
    with job_at(tmp_path, api, concurrency=3) as job:
        job.add(URLS[:8])
        with pytest.raises(KeyError):
            [row["no such key"] for row in job.run()]
        held.set()
        assert job.status()["done"] == len(api.seen) <= 4
        again = [row.url for row in job.run()]
    assert (sorted(again), len(api.seen)) == (URLS[:8], 8)


def test_an_async_job_leaves_the_loop_free_and_keeps_its_pages_when_cancelled(serve, tmp_path):
    held, rows = threading.Event(), []
    api = serve(Reply(until=held))

    async def crawl():
        async with job_at(tmp_path, api, AsyncJob, concurrency=3) as job:
            await job.add(URLS)
            rows.extend([row async for row in job.run()])
            return await job.rows()

    async def main():
        task = asyncio.create_task(crawl())
        while len(api.seen) < 3:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.sleep(0.2)
        held.set()
        await asyncio.wait([task])
        assert (task.cancelled(), len(api.seen)) == (True, 3)
        return await crawl()

    assert Counter(row.state for row in asyncio.run(main())) == {"done": 30}
    assert len(rows) == len(api.seen) == 30


CRAWLER = """
import signal, sys, retrywise
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
with retrywise.Job("shop", api_key="test", base_url=sys.argv[1], resend=sys.argv[2:]) as job:
    job.add(f"https://shop.test/{n}" for n in range(150))
    for row in job.run():
        print(row.url, row.state, flush=True)
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_program_that_is_stopped_three_times_buys_no_page_twice(serve, tmp_path, stop):
    api, lines = serve(echo(0.1)), []
    command = [sys.executable, "-c", CRAWLER, api.url]
    for tries in (20, 60, 100, None):
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as program:
            while tries and len(api.seen) < tries and program.poll() is None:
                time.sleep(0.005)
            if tries:
                program.send_signal(stop)
            if tries and stop == signal.SIGTERM:  # As `timeout` does.
                time.sleep(0.03)
                program.send_signal(stop)
            lines += program.stdout
        assert program.returncode == (-stop if tries else 0)
    status = Job(tmp_path / "shop").status()
    assert len({seen.query["url"] for seen in api.seen}) == len(api.seen)
    assert len(set(lines)) == 150 >= len(lines) - 3
    assert status["done"] + status["uncertain"] == 150
    assert status["uncertain"] == 0 or stop == signal.SIGKILL
    subprocess.run([*command, "uncertain"], cwd=tmp_path, check=True)
    assert Job(tmp_path / "shop").status()["done"] == 150


def test_it_tries_a_proxy_before_an_api(serve, tmp_path, monkeypatch):
    proxy = serve(lambda seen: 403 if seen.path.endswith("/1") else 200)
    api = serve(200)
    monkeypatch.setenv("OWN_PROXY", proxy.url)
    toml = f'{OWN_PROXY}[accounts.api]\nprovider = "zenrows"\nbase_url = "{api.url}"\n'
    with Job(tmp_path, api_key=KEY, policy=Policy.from_toml(toml)) as job:
        job.add(["http://a.test/0", "http://b.test/1"])
        routes = {row.url: row.route for row in job.run()}
    assert [routes[url].split("/")[0] for url in sorted(routes)] == ["own", "api"]


def test_a_notebook_gets_a_progress_bar(serve, tmp_path, monkeypatch):
    shell, shown = InteractiveShell.instance(), []
    monkeypatch.setattr(shell, "kernel", object(), raising=False)
    monkeypatch.setattr(shell.display_pub, "publish", lambda data, **_: shown.append(data))
    with job_at(tmp_path, serve(echo())) as job:
        job.add(URLS)
        list(job.run())
    InteractiveShell.clear_instance()
    assert shown[-1]["text/html"].startswith('<progress value="30" max="30"></progress> 30/30')


def test_mistakes_are_named_and_touch_nothing(tmp_path):
    folder = tmp_path / "job"
    for mistake, options in [
        ("reject_if", {"policy": Policy(reject_if={"empty": bool})}),
        ("passes", {"passes": 0}),
        ("patience", {"patience": "soon"}),
        ("proxy is for", {"proxy": "http://127.0.0.1:1"}),
    ]:
        with pytest.raises(PolicyError, match=mistake):
            Job(folder, **options)
    with pytest.raises(PolicyError, match="ZENROWS_API_KEY"):
        Job(folder).add(URLS)
    with pytest.raises(JobError, match="no job"):
        Job(folder).rows()
    assert not folder.exists()
    with Job(folder, "direct") as first:
        first.add(URLS)
        with pytest.raises(JobError, match="another process"):
            Job(folder, "direct").add(URLS)
    assert json.loads((folder / "results.jsonl").read_text().splitlines()[0])["state"] == "pending"
