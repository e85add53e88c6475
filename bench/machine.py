"""Prints the hardware and the versions that the figures belong to."""

from __future__ import annotations

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from rig import RETRYWISE, measure, table

PACKAGES = ("zenrows", "Scrapy", "Crawlee")
PROGRAMS = {
    "retrywise": [str(RETRYWISE), "--version"],
    "rustc": ["rustc", "--version"],
    "curl": ["curl", "--version"],
    "nginx": ["nginx", "-v"],
    "wrk": ["wrk", "--version"],
}


def processor() -> str:
    if platform.system() == "Darwin":
        return measure(["sysctl", "-n", "machdep.cpu.brand_string"]).stdout.strip()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def program_version(command: list[str]) -> str:
    try:
        said = measure(command)
    except FileNotFoundError:
        return "not installed"
    number = re.search(r"\d+(\.\d+)+", said.stdout + said.stderr)
    return number[0] if number else "unknown"


def main() -> None:
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    table(
        ["Part", "Measured with"],
        [
            ["Hardware", f"{processor()}, {os.cpu_count()} cores, {gib:.0f} GiB"],
            ["System", f"{platform.system()} {platform.release()}"],
            ["Python", platform.python_version()],
            *([name, program_version(command)] for name, command in PROGRAMS.items()),
            *([name, version(name)] for name in PACKAGES),
        ],
    )


if __name__ == "__main__":
    main()
