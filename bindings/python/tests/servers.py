"""Loopback servers for the tests: one that follows a script, and the real sandbox."""

import base64
import itertools
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

import requests
import trustme

BINARY = Path(__file__).parents[3] / "target" / "debug" / "retrywise"
OXYLABS = Path(__file__).parents[3] / "examples" / "oxylabs.toml"
KEY = "0123456789abcdef-secret"
SPARE_KEY = "fedcba9876543210-spare"
OWN_PROXY = '[accounts.own]\nprovider = "direct"\nproxy_variable = "OWN_PROXY"\n'


@dataclass
class Reply:
    status: int = 200
    body: bytes = b"page"
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0
    body_delay: float = 0
    until: threading.Event | None = None
    """Holds the answer back until this is set."""
    raw: bytes | None = None
    """The whole answer, after which the connection closes."""
    fault: str | None = None
    """`reset` closes unanswered; `cut` closes, and `stall` hangs, in the middle of the body."""


def problem(status: int, code: str) -> Reply:
    return Reply(status, json.dumps({"code": code}).encode())


def zyte(page: bytes, status: int = 200) -> Reply:
    envelope = {
        "url": "https://shop.test/moved",
        "statusCode": status,
        "httpResponseBody": base64.b64encode(page).decode(),
        "httpResponseHeaders": [{"name": "X-Site", "value": "1"}],
    }
    return Reply(body=json.dumps(envelope).encode())


def scrapfly_link(link: str) -> Reply:
    """Scrapfly's answer for a large page."""
    result = {"status_code": 200, "format": "blob", "content": link}
    return Reply(
        body=json.dumps({"result": result}).encode(), headers={"X-Scrapfly-Api-Cost": "31"}
    )


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes
    at: float
    connection: int
    """Which of the server's connections it came over, counted from 0."""

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.path).query))


Line = int | Reply | Callable[[Seen], int | Reply]


class Outage:
    """A script's line for a site that answers 503 for a while, from the middle of a crawl."""

    PAGES, SECONDS = (600, 12) if os.environ.get("FULL_SCALE") else (120, 3)

    def __init__(self) -> None:
        self.began: float | None = None
        self._served = itertools.count(1)

    def __call__(self, seen: Seen) -> int:
        if self.began is None and next(self._served) > self.PAGES // 2:
            self.began = seen.at
        return 503 if self.began and seen.at < self.began + self.SECONDS else 200


def exits(*statuses: int) -> Line:
    """A script's line for a proxy that picks its exit per connection. The last one repeats."""
    return lambda seen: Reply(statuses[min(seen.connection, len(statuses) - 1)], delay=0.1)


PACED = {"paced.test": {"rate": "10/s"}}
FORTY_HOSTS = [
    *(f"https://h{host}.test/{n}" for host in range(39) for n in range(3)),
    *(f"https://paced.test/{n}" for n in range(30)),
]
"""With `PACED`, the host that would end last is listed last."""


def paced_turns(api: "Server") -> list[int]:
    """The places of the paced host's tries among all."""
    return [place for place, seen in enumerate(api.seen) if "paced" in seen.query["url"]]


def shell_unless_rendered(seen: Seen) -> Reply:
    return Reply(body=b"hats" if "js_render" in seen.query else b"shell")


def accounts(main: "Server", spare: "Server", provider: str = "scraperapi") -> str:
    """A policy file with two accounts, at these servers."""
    return f"""
        [accounts.main]
        provider = "zenrows"
        base_url = "{main.url}"

        [accounts.spare]
        provider = "{provider}"
        base_url = "{spare.url}"
        key_variable = "SPARE_KEY"
    """


class Server(ThreadingHTTPServer):
    """Gives the script's replies in order, and the last one from then on."""

    request_queue_size = 128

    def __init__(self, *script: Line) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.script = script or (200,)
        self.seen: list[Seen] = []
        self.closing = threading.Event()
        self.connections = itertools.count()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reply_to(self, seen: Seen) -> Reply:
        with self._lock:
            line = self.script[min(len(self.seen), len(self.script) - 1)]
            self.seen.append(seen)
        reply = line(seen) if callable(line) else line
        return Reply(reply) if isinstance(reply, int) else reply

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        self.number = next(self.server.connections)
        with suppress(OSError):
            super().handle()

    def answer(self) -> None:
        body = self.read_body()
        seen = Seen(self.command, self.path, self.headers, body, time.monotonic(), self.number)
        reply = self.server.reply_to(seen)
        self.server.closing.wait(reply.delay)
        if reply.until:
            reply.until.wait(30)
        if reply.raw:
            self.wfile.write(reply.raw)
        elif reply.fault != "reset":
            self.send_response(reply.status)
            length = len(reply.body) + (100 if reply.fault else 0)
            for name, value in {"Content-Length": str(length), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.server.closing.wait(reply.body_delay)
            self.wfile.write(b"" if self.command == "HEAD" else reply.body)
        if reply.fault == "stall":
            self.server.closing.wait(30)
        if reply.fault or reply.raw:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = answer

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serving_tls(monkeypatch: Any) -> Iterator[str]:
    """Has every server speak TLS, and gives the path of the root to trust."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def accept(server: Server) -> Any:
        connection, address = server.socket.accept()
        return context.wrap_socket(connection, server_side=True), address

    monkeypatch.setattr(Server, "get_request", accept)
    with authority.cert_pem.tempfile() as path:
        yield path


class ClosedPort:
    """A port that refuses connections, and that nothing else can take meanwhile."""

    def __init__(self) -> None:
        self.socket = socket.socket()
        self.socket.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}/"


class Sandbox:
    """`retrywise sandbox` on a free port. `url` is the API's base URL."""

    def __init__(self, *arguments: str) -> None:
        command = [str(BINARY), "sandbox", *arguments, "--listen", "127.0.0.1:0"]
        self._process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        assert self._process.stdout
        self.url = self._process.stdout.readline().strip()
        self._root = urljoin(self.url, "/")

    def urls(self, count: int) -> list[str]:
        return requests.get(f"{self._root}urls?count={count}", timeout=30).text.split()

    def bill(self) -> Any:
        return requests.get(f"{self._root}bill", timeout=30).json()

    def priced(self, urls: list[str]) -> list[str]:
        """Those of the shops' URLs that have a price at the dearest tier. It resets the bill."""
        dearest = {"apikey": KEY, "js_render": "true", "premium_proxy": "true"}
        with requests.Session() as session:
            pages = [session.get(self.url, params=dearest | {"url": url}) for url in urls]
            session.post(f"{self._root}reset")
        return sorted(url for url, page in zip(urls, pages, strict=True) if "Add to" in page.text)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
