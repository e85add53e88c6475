"""The `retrywise` command that the wheel installs, run outside the checkout and with no Rust."""

import json
import signal
import subprocess
import sysconfig
import threading
from functools import partial

import pytest
import requests
import retrywise
from servers import KEY, Reply

PAGE = "https://shop.test/page"


@pytest.fixture
def start(tmp_path):
    env = {"PATH": sysconfig.get_path("scripts"), "ZENROWS_API_KEY": KEY}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    popen = partial(subprocess.Popen, cwd=tmp_path, env=env, text=True, **pipes)
    return lambda *arguments: popen(["retrywise", *arguments])


def ended(process, text=""):
    output, _ = process.communicate(text, timeout=60)
    return process.returncode, output


def test_it_has_the_packages_version_and_the_binarys_exit_codes(start, serve):
    assert ended(start("--version")) == (0, f"retrywise {retrywise.__version__}\n")
    assert ended(start("fetch", PAGE, "--base-url", serve().url)) == (0, "page")
    assert ended(start("fetch", "--no-such-flag")) == (2, "")


def test_a_run_reads_stdin_and_keeps_the_page_in_flight_at_ctrl_c(start, serve, tmp_path):
    asked = threading.Event()
    api = serve(lambda _: asked.set() or Reply(delay=1))
    run = start("run", "-", "--out", "job", "--base-url", api.url, "--concurrency", "1")
    with run:
        run.stdin.write("".join(f"{PAGE}/{n}\n" for n in range(20)))
        run.stdin.close()
        assert asked.wait(60)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    rows = map(json.loads, (tmp_path / "job" / "results.jsonl").read_text().splitlines())
    assert sum(row["state"] == "done" for row in rows) == len(api.seen) < 20


def test_it_serves_the_gateway(start, serve):
    with start("serve", "--listen", "127.0.0.1:0", "--base-url", serve(503, 200).url) as gateway:
        try:
            address = gateway.stdout.readline().strip()
            answer = requests.get(address, {"apikey": KEY, "url": PAGE}, timeout=60)
        finally:
            gateway.terminate()
    assert (answer.text, answer.headers["Retrywise-Reason"]) == ("page", "success")
