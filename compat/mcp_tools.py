"""The MCP server's tools, their arguments and their results."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig import NO_BACKOFF, Process, Rig
from shape import fields

CLIENT = {"name": "compat", "version": "1"}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": CLIENT}


def tell(server: Process, **message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def ask(server: Process, method: str, params: object) -> Any:
    tell(server, id=1, method=method, params=params)
    return next(it["result"] for it in map(json.loads, server.stdout or []) if "id" in it)


def facts(binary: Path, _released: set[str]) -> Iterator[str]:
    with Rig() as rig:
        server = rig.start(binary, "mcp", rig.to_api, "--max-credits=500", *NO_BACKOFF)
        ask(server, "initialize", HELLO)
        tell(server, method="notifications/initialized")
        for tool in ask(server, "tools/list", {})["tools"]:
            name, schema = tool["name"], tool["inputSchema"]
            yield f"{name} needs {', '.join(sorted(schema.get('required', []))) or 'nothing'}"
            for argument, rules in schema.get("properties", {}).items():
                yield from (f"{name} takes {argument} as {it}" for it in choices(rules))
        for name, path in [("scrape", "1"), ("scrape", "cut"), ("extract", "1"), ("spend", "")]:
            arguments = {"url": f"https://shop.test/{path}"} if path else {}
            result = ask(server, "tools/call", {"name": name, "arguments": arguments})
            yield from fields(
                f"{name} {'fails with' if result.get('isError') else 'gives'}", result
            )


def choices(schema: dict[str, Any]) -> Iterator[str]:
    types = schema.get("type", [])
    yield from [types] if isinstance(types, str) else types
    yield from map(json.dumps, schema.get("enum", []))
    for option in schema.get("anyOf", []):
        yield from choices(option)
