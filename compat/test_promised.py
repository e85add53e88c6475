"""Every name in promised.ini is still there."""

import importlib
import json
import re
import subprocess
from collections.abc import Iterator
from configparser import ConfigParser
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from rig import KEY, ROOT, Rig

BINARY = ROOT / "target/debug/retrywise"
TOKEN = "token-0123456789abcdef"
NODE_EXPORTS = """
for (const [name, value] of Object.entries(require("./bindings/node"))) {
  console.log(name);
  for (let type = value.prototype; type; type = Object.getPrototypeOf(type))
    for (const method of Object.getOwnPropertyNames(type)) console.log(`${name}.${method}`);
}
"""

Names = Iterator[tuple[str, str]]


def test_commands_and_flags() -> None:
    with Rig() as rig:
        for subject, names in promised("commands").items():
            shown = rig.run(BINARY, *subject.removeprefix("retrywise").split(), "--help").stdout
            entries = re.findall(r"^ {2,6}(?:(-\w), )?([\w-]+)|\[alias\w*: +([\w-]+)", shown, re.M)
            assert names - {name for entry in entries for name in entry} == set(), subject


def test_json_fields() -> None:
    with Rig() as rig:
        rows = ["url,id,name", "https://shop.test/1,1,a", "https://shop.test/gone,2,b"]
        run = ("run", rig.write("urls.csv", rows), "--out=job", "--js-render", rig.to_api)
        fetch = ("fetch", rig.to_api, "--json")
        outputs = [
            ("fetch --json", rig.run(BINARY, *fetch, "shop.test/1").stdout),
            ("fetch --json", rig.run(BINARY, *fetch, "shop.test/binary").stdout),
            ("run --dry-run --json", rig.run(BINARY, *run, "--dry-run", "--json").stdout),
            ("run --json", rig.run(BINARY, *run, "--json").stdout),
            ("status --json", rig.run(BINARY, "status", "job", "--json").stdout),
            ("results.jsonl", (rig.dir / "job/results.jsonl").read_text()),
            ("failed.jsonl", (rig.dir / "job/failed.jsonl").read_text()),
        ]
    found = (
        (subject, field)
        for subject, text in outputs
        for line in text.splitlines()
        for field in fields(json.loads(line))
    )
    assert lost(promised("json"), found) == {}


def test_the_gateway() -> None:
    with Rig() as rig:
        assert lost(promised("gateway"), gateway(rig)) == {}


def test_mcp_tools() -> None:
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ]
    with Rig() as rig:
        server = rig.start(BINARY, "mcp", rig.to_api, "--max-credits=1")
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        answers = map(json.loads, server.stdout or [])
        tools = next(answer["result"]["tools"] for answer in answers if answer.get("id") == 2)
    arguments = {tool["name"]: tool["inputSchema"].get("properties", {}) for tool in tools}
    assert promised("mcp")["tools"] - set(fields(arguments)) == set()


def test_python_names() -> None:
    for subject, names in promised("python").items():
        for name in names:
            found: Any = importlib.import_module(subject)
            for part in name.split("."):
                assert hasattr(found, part), f"{subject}: {name}"
                found = getattr(found, part)


def test_node_names() -> None:
    exports = subprocess.check_output(["node", "-e", NODE_EXPORTS], cwd=ROOT, text=True)
    assert promised("node")["retrywise"] - set(exports.split()) == set()


def gateway(rig: Rig) -> Names:
    flags = (f"--token-file={rig.write('token', [TOKEN])}", "--price-per-1000=1", "--cache=cache")
    server = rig.start(BINARY, "serve", "--listen=127.0.0.1:0", rig.to_api, "--escalate", *flags)
    address = urlsplit(next(iter(server.stdout or [])).strip()).netloc

    def get(path: str) -> tuple[int, list[str], str]:
        with closing(HTTPConnection(address, timeout=30)) as connection:
            token = {} if path.startswith("/t/") else {"Retrywise-Token": TOKEN}
            connection.request("GET", path, headers={"X-API-Key": KEY, **token})
            answer = connection.getresponse()
            return answer.status, answer.headers.keys(), answer.read().decode()

    for route in promised("gateway")["routes"]:
        query = "?url=https://shop.test/1" if route.endswith("/v1/") else ""
        status, _, _ = get(route.replace("TOKEN", TOKEN) + query)
        if status == 200:
            yield "routes", route
    # A new page, a cached one, and one that may have been charged.
    for page in ("2", "2", "cut"):
        _, headers, _ = get(f"/v1/?url=https://shop.test/{page}")
        yield from (("headers", name.lower()) for name in headers)
    _, _, metrics = get("/metrics")
    yield from (("metrics", name) for name in re.findall(r"^\w+", metrics, re.M))


def promised(section: str) -> dict[str, set[str]]:
    """The names of each subject. A key may list several subjects."""
    file = ConfigParser()
    file.read(ROOT / "compat/promised.ini")
    names: dict[str, set[str]] = {}
    for subjects, listed in file[section].items():
        for subject in subjects.split(", "):
            names.setdefault(subject, set()).update(listed.split())
    return names


def lost(promises: dict[str, set[str]], found: Names) -> dict[str, set[str]]:
    for subject, name in found:
        promises[subject].discard(name)
    return {subject: names for subject, names in promises.items() if names}


def fields(value: object) -> Iterator[str]:
    """The dotted path of each field of a JSON value, through its arrays."""
    if isinstance(value, list):
        for item in value:
            yield from fields(item)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield name
            yield from (f"{name}.{path}" for path in fields(inner))
