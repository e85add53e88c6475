"""The example on a local Ray cluster, with a real Redis and the sandbox. test.sh runs this."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
import pytest
import ray

EXAMPLE = Path(__file__).with_name("fetch_list.py")
URLS, CAP, SLOTS, SHARDS = 200, 150, 6, 3


@contextmanager
def running(*command: object) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


@pytest.fixture(scope="module", autouse=True)
def _cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    interfaces = {name for name, it in psutil.net_if_stats().items() if it.isup}
    assert interfaces == {"lo"}, "run this through test.sh, which leaves Ray only loopback"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks three clouds' metadata services where it is, statistics or not.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(home), RETRYWISE_FLEET=f"redis://127.0.0.1:{port}", ZENROWS_API_KEY="test"
    )
    redis = ("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", home)
    with running(*redis) as server:
        assert server.stdout
        assert any("Ready to accept" in line for line in server.stdout)
        ray.init(
            address="local",
            num_cpus=1,
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            _node_ip_address="127.0.0.1",
        )
        os.environ["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
        yield
        ray.shutdown()


class Job:
    """A list, and a sandbox that is an account of its own."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        flags = ("--listen=127.0.0.1:0", f"--slots={SLOTS}", "--latency=300ms")
        sandbox = stack.enter_context(running("retrywise", "sandbox", *flags))
        assert sandbox.stdout
        self.base_url = sandbox.stdout.readline().strip()
        self.folder, self.stack = folder, stack
        (folder / "urls.txt").write_text(self.get(f"/urls?count={URLS}"))

    def get(self, route: str) -> str:
        with urllib.request.urlopen(self.base_url.removesuffix("/v1/") + route) as answer:
            return str(answer.read().decode())

    def bill(self) -> Any:
        return json.loads(self.get("/bill"))

    def start(self, cap: int) -> "subprocess.Popen[str]":
        paths = (EXAMPLE, self.folder / "urls.txt", self.folder / "job")
        nodes = ",".join(["127.0.0.1"] * SHARDS)
        flags = (f"--nodes={nodes}", f"--base-url={self.base_url}", f"--max-credits={cap}")
        return self.stack.enter_context(running(sys.executable, *paths, *flags))

    def a_busy_worker(self) -> psutil.Process:
        """One whose job has bought pages, and has more to buy."""
        wait_until(lambda: any(self.folder.glob("job/shard-*/pages/**/*.*")))
        page = next(self.folder.glob("job/shard-*/pages/**/*.*"))
        store = self.folder.joinpath(*page.relative_to(self.folder).parts[:2], "job.sqlite")
        everyone = psutil.process_iter(["open_files"])
        files = ((it, [file.path for file in it.info["open_files"] or []]) for it in everyone)
        (worker,) = (it for it, paths in files if str(store) in paths)
        return worker


def finish(driver: "subprocess.Popen[str]") -> list[Any]:
    lines = driver.communicate(timeout=240)[0].splitlines()
    summaries = [json.loads(line) for line in lines if line.startswith("{")]
    assert len(summaries) == SHARDS, lines
    return summaries


def test_a_killed_workers_task_is_retried_and_buys_no_page_again(tmp_path: Path) -> None:
    with ExitStack() as stack:
        job = Job(tmp_path, stack)
        driver = job.start(CAP)
        worker = job.a_busy_worker()
        assert worker.cmdline()[0].startswith("ray::run_shard")
        worker.kill()

        summaries, bill = finish(driver), job.bill()
        done, uncertain = (sum(it[state] for it in summaries) for state in ("done", "uncertain"))
        assert driver.returncode == 3
        assert bill["double_charged"] == 0
        assert CAP - SLOTS - uncertain <= bill["credits"] <= CAP
        assert done <= bill["credits"] <= done + uncertain

        summaries, bill = finish(job.start(2 * URLS)), job.bill()
        assert sum(it["done"] for it in summaries) == URLS - uncertain
        assert uncertain <= 2 * SLOTS
        assert (bill["double_charged"], bill["over_limit"]) == (0, 0)
