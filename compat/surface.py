"""Checks that every fact in a release's listings still holds, or records a new release's."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import command
import gateway
import mcp_tools
import python_api
import rust_api
from rig import ROOT
from shape import implied

HERE = ROOT / "compat"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="rust, python, command, gateway, mcp; default all")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/retrywise")
    parser.add_argument("--record", metavar="VERSION", help="write listings for this new release")
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    listers: dict[str, Callable[[set[str]], Iterator[str]]] = {
        "rust": rust_api.facts,
        "python": python_api.facts,
        "command": partial(command.facts, binary),
        "gateway": partial(gateway.facts, binary),
        "mcp": partial(mcp_tools.facts, binary),
    }
    if unknown := set(arguments.parts) - set(listers):
        parser.error(f"there is no part {unknown.pop()}")

    broken = False
    for part in arguments.parts or listers:
        files = HERE.glob(f"*/{part}.txt")
        released = {fact for file in files for fact in file.read_text().splitlines()}
        if not (released or arguments.record):
            parser.error(f"no release has a {part}.txt")
        today = set(listers[part](released))
        lost = sorted(released - today - implied(today))
        print(f"{part}: {len(released) - len(lost)} of {len(released)} released facts hold")
        for fact in lost:
            print(f"  no longer true: {fact}")
        broken |= bool(lost)
        if arguments.record:
            (HERE / arguments.record).mkdir(exist_ok=True)
            with (HERE / arguments.record / f"{part}.txt").open("x") as file:
                new = today - implied(today) - released
                file.writelines(f"{fact}\n" for fact in sorted(new))
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
