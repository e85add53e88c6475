"""The binary's commands, flags, exit codes and JSON, as it shows them when it is run."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from rig import NO_BACKOFF, Rig, finish, wait_until
from shape import fields_of_lines

ENTRY = re.compile(
    r"^ {2,6}(?:(-\w), )?(--[\w-]+|[<\[][A-Z_]+[>\]])( <)?(.*(?:\n {8,}.*|\n$)*)", re.M
)


def facts(binary: Path, released: set[str]) -> Iterator[str]:
    with Rig() as rig:
        shown = set(flags(rig, binary, ["retrywise"]))
        yield from shown
        # Help lists no values for a flag that has come to take any text, so ask the parser.
        for fact in released - shown:
            command, _, argument = fact.partition(" accepts ")
            words = [*command.split()[1:], *argument.split(), "--help"]
            if argument and rig.run(binary, *words).returncode == 0:
                yield fact
        yield from outputs(rig, binary)


def flags(rig: Rig, binary: Path, words: list[str]) -> Iterator[str]:
    command, help = " ".join(words), rig.run(binary, *words[1:], "--help").stdout
    for short, name, value, about in ENTRY.findall(help):
        flag = f"{name} " if name.startswith("--") else ""
        notes = dict(re.findall(r"\[([a-z ]+): ([^\]]+)\]", " ".join(about.split())))
        aliases = re.findall(r"--[\w-]+", notes.get("alias", notes.get("aliases", "")))
        if flag and name != "--help":
            yield f"{command} takes {name} {'with a value' if value else 'alone'}"
            yield from (f"{command} takes {it} for {name}" for it in [short, *aliases] if it)
        if "env" in notes:
            yield f"{command} reads {name} from {notes['env'].split('=')[0]}"
        choices = re.findall(r"[\w-]+", notes.get("possible values", ""))
        for choice in choices + re.findall(r"^ +- ([\w-]+)", about, re.M):
            yield f"{command} accepts {flag}{choice}"
    for section in re.findall(r"^Commands:\n((?:.+\n)+)", help, re.M):
        for name in set(re.findall(r"^  (\S+)", section, re.M)) - {"help"}:
            yield f"{command} has the command {name}"
            yield from flags(rig, binary, [*words, name])


def outputs(rig: Rig, binary: Path) -> Iterator[str]:
    rig.write("good.txt", ["https://shop.test/1", "https://shop.test/2"])
    rows = [{"url": f"https://shop.test/{path}", "id": path} for path in ("1", "down", "cut")]
    post = {"url": "https://shop.test/gone", "method": "POST", "body": "a=1"}
    binary_post = {"url": "https://shop.test/gone/2", "method": "POST", "body_base64": "/w=="}
    extras = {"params": {"wait": "5"}, "headers": {"content-type": "text/plain"}}
    rig.write("mixed.jsonl", [json.dumps(row) for row in [*rows, post | extras, binary_post, {}]])

    for line in [
        "fetch shop.test/1 --json",
        "fetch shop.test/binary --json",
        "fetch shop.test/outage --json",
        "fetch shop.test/busy --json --retries=0",
        "fetch shop.test/cut --json",
        "fetch ftp://shop.test",
        "fetch --no-such-flag",
        "extract shop.test/1 --json",
        "run good.txt --dry-run --json",
        "run good.txt --out=good --json",
        "run good.txt --out=capped --max-credits=1 --json",
        "run mixed.jsonl --out=mixed --js-render --retries=0 --json",
        "run missing.txt --out=none",
        "status mixed --json",
        "status missing",
        "report mixed",
        "policy show",
        "policy explain 503 --retry-after=60 --json",
        "policy explain 422 --code=RESP001 --retries=0 --json",
        "policy explain read-timeout --json",
        "simulate healthy --json",
        "simulate contention --clients=5 --json",
    ]:
        words = line.split()
        sends = words[0] in ("fetch", "extract", "run")
        ran = rig.run(binary, *words, *([rig.to_api, *NO_BACKOFF] if sends else []))
        yield f"retrywise {line} exits with {ran.returncode}"
        if "--json" in words:
            modes = [word for word in words[1:] if word in ("--dry-run", "explain", "contention")]
            yield from fields_of_lines(" ".join([words[0], *modes, "--json"]), ran.stdout)
    for name in ("results.jsonl", "failed.jsonl"):
        yield from fields_of_lines(name, (rig.dir / "mixed" / name).read_text())

    process = rig.start(binary, "fetch", "https://shop.test/late", rig.to_api)
    wait_until(lambda: "https://shop.test/late" in rig.api.seen, "the try is sent")
    process.terminate()
    yield f"retrywise fetch, on SIGTERM, exits with {finish(process).returncode}"
