"""A stand-in for the API, a Redis server and a retrywise binary, all on loopback."""

import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qs, urlsplit

ROOT = Path(__file__).resolve().parent.parent
KEY = "key-0123456789abcdef"
NO_BACKOFF = ("--set=base=1ms", "--set=floor=0s")
LONG_WAITS = ("--set=breaker.min_park=4m", "--set=breaker.max_park=4m", "--max-wait=4m")
SITEMAP = b"""<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
<url><loc>https://shop.test/listed/1</loc><lastmod>2026-01-02</lastmod></url>
<url><loc>https://shop.test/listed/2</loc></url>
</urlset>"""

Process = subprocess.Popen[str]


def wait_until(holds: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 30
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.01)


class Api(ThreadingHTTPServer):
    """Answers by the first word of the target's path, and otherwise with a page."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1/"
        self.seen: list[str] = []
        self.latency = 0.0
        self.answer_late = threading.Event()
        self.closing = threading.Event()

    def server_close(self) -> None:
        self.closing.set()
        self.answer_late.set()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Api

    def do_GET(self) -> None:
        params = parse_qs(urlsplit(self.path).query)
        target = params.get("url", [self.path])[0]
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(target)
        time.sleep(self.server.latency)
        page = f"<p>{target}</p>".encode()
        is_repeat = self.server.seen.count(target) > 1
        match urlsplit(target).path.strip("/").split("/")[0]:
            case "gone":
                self.problem(404, "RESP002")
            case "down":
                self.answer(503, b"", {})
            case "busy":
                self.answer(503, b"", {"Retry-After": "240"})
            case "cut":
                pass
            case "hang":
                self.server.closing.wait()
            case "late":
                self.server.answer_late.wait()
                self.answer(200, page, {})
            case "binary":
                self.answer(200, b"\x89PNG\xff", {"Content-Type": "image/png"})
            case "shell" if "js_render" not in params:
                self.answer(200, b"<h1>Loading</h1>", {})
            case "guarded" if "premium_proxy" not in params:
                self.problem(422, "RESP001")
            case "sold-out":
                self.answer(200, b"<h1>Sold out</h1>", {})
            case "changing" if not is_repeat:
                self.answer(200, b"<p>Yesterday's page</p>", {})
            case "fading" if is_repeat:
                self.answer(503, b"", {})
            case "sitemap.xml":
                self.answer(200, SITEMAP, {"Content-Type": "application/xml"})
            case _:
                self.answer(200, page, {"Zr-Final-Url": target, "X-Request-Id": "1"})

    do_POST = do_GET

    def problem(self, status: int, code: str) -> None:
        body = json.dumps({"code": code, "status": status}).encode()
        self.answer(status, body, {"Content-Type": "application/problem+json"})

    def answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        with suppress(ConnectionError):
            self.send_response(status)
            usual = {"Content-Type": "text/html", "Content-Length": str(len(body))}
            for name, value in (usual | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[Process]:
    """A process that is killed when the block ends."""
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Redis:
    def __init__(self, rig: "Rig") -> None:
        self.port = str(unused_port())
        self.url = f"redis://127.0.0.1:{self.port}"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.process = rig.enter_context(running(*command, cwd=rig.dir, stdout=subprocess.DEVNULL))
        wait_until(lambda: self.ask("PING") == ["PONG"], "Redis answers")

    def ask(self, *words: str) -> list[str]:
        command = ["redis-cli", "-h", "127.0.0.1", "-p", self.port, *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    def records(self) -> dict[str, str]:
        keys = sorted(self.ask("KEYS", "retrywise:v1:{*"))
        return dict(zip(keys, self.ask("MGET", *keys), strict=True)) if keys else {}

    def count(self, text: str) -> int:
        return "".join(self.records().values()).count(text)


class Rig(ExitStack):
    """An API and an empty working directory. It ends whatever was started in it."""

    def __init__(self) -> None:
        super().__init__()
        self.dir = Path(self.enter_context(TemporaryDirectory()))
        self.api = self.enter_context(Api())
        threading.Thread(target=self.api.serve_forever, args=[0.02], daemon=True).start()
        self.callback(self.api.shutdown)
        self.to_api = f"--base-url={self.api.url}"

    def write(self, name: str, lines: list[str]) -> str:
        (self.dir / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    def start(self, binary: Path, *arguments: str) -> Process:
        # The user's proxies, keys and fleet stay out.
        env = {"PATH": os.environ["PATH"], "ZENROWS_API_KEY": KEY, "SPARE_KEY": KEY[::-1]}
        env["XDG_STATE_HOME"] = str(self.dir / "state")
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return self.enter_context(running(binary, *arguments, cwd=self.dir, env=env, **pipes))

    def run(self, binary: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        return finish(self.start(binary, *arguments))


def finish(process: Process) -> subprocess.CompletedProcess[str]:
    stdout, stderr = process.communicate(timeout=60)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def kill(process: Process) -> None:
    process.kill()
    process.wait()
