"""maturin's build backend, with the `retrywise` binary added to each wheel's scripts.

The command is the binary itself, so no interpreter stands between it and its signals or pipes.
`--config-settings profile=dev` builds both parts without optimisation.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-untyped]

# maturin puts a folder with the module's name and this suffix in the wheel.
_DATA = Path("retrywise._core.data")

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def _with_the_command(
    build: Callable[..., str],
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    flags = ["--locked", "--profile", (config_settings or {}).get("profile", "release")]
    arguments = [*flags, *maturin.get_maturin_pep517_args(config_settings)]
    binary = _build_the_command(flags)
    (_DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy2(binary, _DATA / "scripts")
        return build(wheel_directory, {"maturin.build-args": arguments}, metadata_directory)
    finally:
        shutil.rmtree(_DATA)


def _build_the_command(flags: list[str]) -> str:
    if not shutil.which("cargo"):
        raise SystemExit("Building retrywise needs Rust and a C compiler: see https://rustup.rs")
    command = ["cargo", "build", "-p", "retrywise-cli", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output([*command, *flags]).splitlines())
    return str(next(it["executable"] for it in messages if it.get("executable")))


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    raise SystemExit("retrywise builds only from its whole repository; ask for a wheel")


build_wheel = partial(_with_the_command, maturin.build_wheel)
build_editable = partial(_with_the_command, maturin.build_editable)
