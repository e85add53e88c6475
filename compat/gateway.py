"""The gateway's routes, headers, error codes and metrics, as it answers requests."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from rig import KEY, NO_BACKOFF, Redis, Rig, finish, kill, unused_port, wait_until
from shape import fields

TOKEN = "token-0123456789abcdef"
HEADERS = ("retrywise-tries", "retrywise-reason", "retrywise-kept", "retry-after")


def call(path: str, key: str = KEY) -> str:
    return f"/v1/?apikey={key}&url=https://shop.test/{path}"


class Gateway:
    def __init__(self, rig: Rig, binary: Path, *flags: str, api: str = "") -> None:
        self.rig = rig
        flags = ("--listen=127.0.0.1:0", f"--base-url={api or rig.api.url}", *NO_BACKOFF, *flags)
        self.process = rig.start(binary, "serve", "--log=error", *flags)
        assert self.process.stdout
        self.url = urlsplit(self.process.stdout.readline().strip())

    def send(self, path: str, body: str | None = None, **headers: str) -> HTTPConnection:
        connection = self.rig.enter_context(closing(HTTPConnection(self.url.netloc, timeout=30)))
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def occupy(self, path: str) -> HTTPConnection:
        connection = self.send(call(path))
        wait_until(lambda: f"https://shop.test/{path}" in self.rig.api.seen, "the try is sent")
        return connection

    def metrics(self) -> Iterator[str]:
        text = self.send("/metrics").getresponse().read().decode()
        for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", text, re.M):
            yield f"metric {name} is a {kind}"
        for name, labels in re.findall(r"^(\w+)(\{.*\})? ", text, re.M):
            yield f"metric {name} is there"
            yield from (
                f"metric {name} has the label {it}" for it in re.findall(r'(\w+)="', labels)
            )


def answer(subject: str, connection: HTTPConnection) -> Iterator[str]:
    response = connection.getresponse()
    body = response.read()
    yield f"{subject}: status {response.status}"
    for name in HEADERS:
        if value := response.getheader(name):
            yield f"{subject}: header {name} {'' if value.isdigit() else value}".strip()
    if b"retrywise_" in body and response.getheader("content-type") == "application/problem+json":
        problem = json.loads(body)
        yield f"{subject}: code {problem['code']}, type {problem['type']}"
        yield from fields("problem+json", problem)


def facts(binary: Path, _released: set[str]) -> Iterator[str]:
    for probe in (routes, guards, limits, endings):
        with Rig() as rig:
            yield from probe(rig, binary)


def routes(rig: Rig, binary: Path) -> Iterator[str]:
    gateway, keyless = Gateway(rig, binary), "/v1/?url=https://shop.test/1"
    for subject, connection in {
        "a GET": gateway.send(call("1")),
        "a POST": gateway.send(call("1"), "a=1"),
        "a key in X-API-Key": gateway.send(keyless, X_API_Key=KEY),
        "a key in Authorization": gateway.send(keyless, Authorization=f"Bearer {KEY}"),
        "no key": gateway.send(keyless),
        "no url": gateway.send(f"/v1/?apikey={KEY}"),
        "a path under /v1/": gateway.send("/v1/subscriptions/self/details", X_API_Key=KEY),
        "another path": gateway.send("/other"),
        "/healthz": gateway.send("/healthz"),
        "/metrics": gateway.send("/metrics"),
        "a page that is gone": gateway.send(call("gone")),
        "a page that is down": gateway.send(call("down")),
        "a cut answer": gateway.send(call("cut")),
    }.items():
        yield from answer(subject, connection)
    gateway.occupy("late").close()
    time.sleep(0.5)
    rig.api.answer_late.set()
    yield from answer("a page whose caller left", gateway.send(call("late")))
    yield from gateway.metrics()

    for provider, path in [
        ("scraperapi", "/?api_key"),
        ("scrapingbee", "/api/v1?api_key"),
        ("scrapedo", "/?token"),
    ]:
        gateway = Gateway(rig, binary, f"--provider={provider}")
        request = gateway.send(f"{path}={KEY}&url=https://shop.test/1")
        yield from answer(f"{provider} at {path}", request)


def guards(rig: Rig, binary: Path) -> Iterator[str]:
    gateway = Gateway(rig, binary)
    yield from answer("another Host", gateway.send(call("1"), Host="other.test"))
    yield from answer("an Origin", gateway.send(call("1"), Origin="https://other.test"))
    yield from answer("use as a proxy", gateway.send(rig.api.url))
    gateway = Gateway(rig, binary, f"--token-file={rig.write('token', [TOKEN])}")
    yield from answer("no token", gateway.send(call("1")))
    yield from answer("a token in Retrywise-Token", gateway.send(call("1"), Retrywise_Token=TOKEN))
    yield from answer("a token in the path", gateway.send(f"/t/{TOKEN}{call('1')}"))


def limits(rig: Rig, binary: Path) -> Iterator[str]:
    gateway = Gateway(rig, binary, "--max-url=100", "--max-body=100", "--request-timeout=1s")
    yield from answer("past --max-url", gateway.send(call("x" * 200)))
    yield from answer("past --max-body", gateway.send(call("1"), "x" * 200))
    yield from answer("past --request-timeout", gateway.send(call("1"), "", Content_Length="9"))
    for flag in ("--max-keys", "--max-waiting"):
        gateway = Gateway(rig, binary, f"{flag}=1")
        gateway.occupy(f"hang/{flag}")
        yield from answer(f"past {flag}", gateway.send(call("1", key=f"{KEY}-2")))
    gateway = Gateway(rig, binary, "--max-held=100")
    gateway.send(call("hang/held"), "x" * 90)
    wait_until(lambda: "https://shop.test/hang/held" in rig.api.seen, "the body is held")
    yield from answer("past --max-held", gateway.send(call("1"), "x" * 90))


def endings(rig: Rig, binary: Path) -> Iterator[str]:
    gateway = Gateway(rig, binary, "--max-credits=1")
    gateway.send(call("1")).getresponse()
    yield from answer("past --max-credits", gateway.send(call("2")))

    gateway = Gateway(rig, binary, api=f"http://127.0.0.1:{unused_port()}/v1/")
    yield from answer("no provider", gateway.send(call("1")))

    parking = ("--retries=0", "--time-limit=0s", "--set=breaker.min_park=1m", "--set=metered=true")
    gateway = Gateway(rig, binary, *parking)
    for _ in range(300):
        last = list(answer("a parked host", gateway.send(call("down"))))
        if any("code retrywise_" in fact for fact in last):
            break
    yield from last

    gateway = Gateway(rig, binary, "--concurrency=1", "--set=queue_timeout=100ms")
    gateway.occupy("hang")
    yield from answer("past queue_timeout", gateway.send(call("1")))

    gateway = Gateway(rig, binary, "--concurrency=1")
    gateway.occupy("late")
    waiting = gateway.send(call("1"))
    time.sleep(0.5)
    gateway.process.terminate()
    yield from answer("in line at SIGTERM", waiting)
    rig.api.answer_late.set()
    yield f"SIGTERM: exits with {finish(gateway.process).returncode}"

    redis = Redis(rig)
    gateway = Gateway(rig, binary, f"--fleet={redis.url}", "--max-credits=9")
    yield from gateway.metrics()
    kill(redis.process)
    yield from answer("a cap, and no fleet server", gateway.send(call("1")))
