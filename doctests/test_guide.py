"""Each page of the guide, followed in one shell in an empty folder."""

import os
import re
import shlex
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from steps import Command, File, steps

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs/guide").glob("*.md"))
PORTS = re.compile(r"\b(?:878\d|6380)\b")
LOOPBACK = "http://127.0.0.1:"
# Scrapy would open consoles, and look up the list of public suffixes for its cookies.
QUIET_SCRAPY = "TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = COOKIES_ENABLED = False"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_does_what_it_shows(page, tmp_path):
    todo = list(steps(on_free_ports(page.read_text())))
    assert any(isinstance(step, Command) for step in todo)
    assert not leaving_loopback(todo)

    folder = tmp_path / "reader"
    (folder / "node_modules").mkdir(parents=True)
    (folder / "node_modules/retrywise").symlink_to(ROOT / "bindings/node")
    (tmp_path / "quiet_scrapy.py").write_text(QUIET_SCRAPY)
    script = [as_shell(step, tmp_path / str(at)) for at, step in enumerate(todo)]
    run_shell("\n".join(script), folder)

    for at, step in enumerate(todo):
        if isinstance(step, Command):
            printed = (tmp_path / f"{at}.out").read_text()
            context = f"$ {step.line}\n{printed}"
            assert int((tmp_path / f"{at}.code").read_text()) == step.exit_code, context
            assert step.first_missing(printed) is None, context


def test_output_must_come_whole_and_in_order():
    command = Command("", ["1 page in …s", "…", "done"])
    assert command.first_missing("1 page in 2s\nmore\ndone") is None
    assert command.first_missing("11 page in 2s\ndone") == "1 page in …s"
    assert command.first_missing("done\n1 page in 2s") == "done"


def test_an_example_with_no_base_url_is_caught():
    todo = [
        Command("retrywise fetch example.com"),
        Command("retrywise run urls.txt --policy two.toml"),
        File("two.toml", f"[accounts.a]\nbase_url = '{LOOPBACK}1/'\n[accounts.b]\n"),
        File("a.py", "from retrywise import ZenRowsClient"),
    ]
    assert leaving_loopback(todo) == [todo[0], todo[1], todo[3]]


def test_an_account_with_a_proxy_elsewhere_is_caught():
    policy = File("own.toml", '[accounts.own]\nproxy_variable = "OWN"\n')
    run = Command("retrywise run urls.txt --policy own.toml")
    assert leaving_loopback([policy, Command("export OWN=http://proxy.example"), run]) == [run]
    assert leaving_loopback([policy, Command(f"export OWN={LOOPBACK}1"), run]) == []


def leaving_loopback(todo):
    """The steps that could reach a real API, which is every client's default."""
    files = {step.name: step.text for step in todo if isinstance(step, File)}
    commands = "\n".join(step.line for step in todo if isinstance(step, Command))

    def leaves(step):
        if isinstance(step, File):
            return "retrywise" in step.text and LOOPBACK not in step.text
        if not re.search(r"retrywise (fetch|extract|run|serve|mcp) ", step.line):
            return False
        named = re.search(r"--policy (\S+)", step.line)
        policy = files.get(named[1], "") if named else ""
        proxies = re.findall(r'proxy_variable = "(\w+)"', policy)
        local_proxies = sum(f" {variable}={LOOPBACK}" in commands for variable in proxies)
        local_accounts = 0 < policy.count("[accounts.") == policy.count(LOOPBACK) + local_proxies
        return not (local_accounts or re.search(r"\$SANDBOX|--dry-run", step.line))

    return [step for step in todo if leaves(step)]


def on_free_ports(text):
    with ExitStack() as stack:
        free = {
            port: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for port in set(PORTS.findall(text))
        }
    return PORTS.sub(lambda port: str(free[port[0]]), text)


def as_shell(step, record):
    if isinstance(step, File):
        return f"printf %s {shlex.quote(step.text)} >{step.name}"
    record = shlex.quote(str(record))
    lines = [f"exec >{record}.out 2>&1", step.line, f"echo $? >{record}.code"]
    # A reader is slower than a server's start.
    if port := re.search(r"(?:--listen \S+:|--port |\.py )(\d+).*&$", step.line):
        lines.append(f"until (: </dev/tcp/127.0.0.1/{port[1]}) 2>/dev/null; do sleep 0.05; done")
    return "\n".join(lines)


def run_shell(script, folder):
    # None of the developer's keys, proxies or fleets.
    env = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ}
    env |= {"HOME": str(folder), "PYTHONPATH": str(folder.parent)}
    env["SCRAPY_SETTINGS_MODULE"] = "quiet_scrapy"
    # With -u, a page that forgets to set $SANDBOX stops before it sends anything.
    shell = subprocess.Popen(
        ["bash", "-uc", script],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        shell.wait(timeout=120)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
