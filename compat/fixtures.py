"""Has a release make what its users store: fixtures.py BINARY NEW_FOLDER."""

import json
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from rig import KEY, LONG_WAITS, NO_BACKOFF, Redis, Rig, kill, wait_until


def states(rig: Rig) -> dict[str, str]:
    with closing(sqlite3.connect(f"file:{rig.dir}/job/job.sqlite?mode=ro", uri=True)) as store:
        return dict(store.execute("SELECT url, state FROM requests"))


def keep_job(rig: Rig, binary: Path, folder: Path) -> None:
    """Copies the job before anything opens it again, less its 8 MiB of reserved space."""
    shutil.copytree(rig.dir, folder, ignore=shutil.ignore_patterns(".ballast"))
    (folder / "status.json").write_text(rig.run(binary, "status", "job", "--json").stdout)


def killed_job(binary: Path, folder: Path) -> None:
    """One run that ends, then one that is killed, which leave a row in every state."""
    ended = ["https://shop.test/" + path for path in ("done", "gone", "down", "cut")] + ["ftp://x"]
    left = {
        "https://busy.test/busy": "held",
        "https://slow.test/hang": "claimed",
        "https://shop.test/late": "done",
        # Pages are synced twice a second, and the one before has just had its turn.
        "https://shop.test/next": "written",
        "https://busy.test/next": "pending",
    }
    with Rig() as rig:
        run = ("run", "urls.txt", "--out=job", rig.to_api)
        rig.write("urls.txt", ended)
        rig.run(binary, *run, "--retries=0")
        rig.write("urls.txt", [*ended, *left])
        process = rig.start(binary, *run, "--set=host_concurrency=1")
        wait_until(lambda: len(rig.api.seen) == 7 and "held" in states(rig).values(), "3 are sent")
        time.sleep(1)
        rig.api.latency = 0.1
        rig.api.answer_late.set()
        wait_until(lambda: left.items() <= states(rig).items(), "every state has a row")
        kill(process)
        keep_job(rig, binary, folder)


def stranded_job(binary: Path, folder: Path) -> None:
    """A paid page is in the store alone, as a folder stood in its file's place."""
    with Rig() as rig:
        obstacle = rig.dir / "job/pages/000/1-shop-test-late.html"
        urls = rig.write("urls.txt", ["https://shop.test/late"])
        process = rig.start(binary, "run", urls, "--out=job", rig.to_api)
        wait_until(lambda: rig.api.seen, "it is sent")
        obstacle.mkdir(parents=True)
        rig.api.answer_late.set()
        process.wait()
        obstacle.rmdir()
        keep_job(rig, binary, folder)


def fleet(binary: Path, file: Path, urls: list[str], parks: int, pauses: int, leases: int) -> None:
    """The records of a member that buys 5 pages, and is killed while it works on `urls`."""
    with Rig() as rig:
        redis = Redis(rig)
        flags = (rig.to_api, f"--fleet={redis.url}", *NO_BACKOFF, *LONG_WAITS)
        paid = rig.write("paid.txt", [f"https://shop.test/{number}" for number in range(5)])
        rig.run(binary, "run", paid, "--out=paid", *flags)
        process = rig.start(binary, "run", rig.write("urls.txt", urls), "--out=job", *flags)
        signs = ('"next_probe"', '"renewed_by"', '"expires"')
        wait_until(lambda: [*map(redis.count, signs)] == [parks, pauses, leases], "all is set")
        kill(process)
        seconds, micros = map(int, redis.ask("TIME"))
        dump = {
            "key": KEY,
            "origin": rig.api.url.removesuffix("/v1/"),
            "time": seconds * 10**6 + micros,
        }
        file.write_text(json.dumps(dump | {"records": redis.records()}, indent=2) + "\n")


def policy(binary: Path, folder: Path) -> None:
    """What the release makes of the folder's policy.toml, which sets everything."""
    with Rig() as rig:
        shown = rig.run(binary, "policy", "show", f"--policy={folder / 'policy.toml'}")
        if shown.returncode:
            sys.exit(shown.stderr)
        (folder / "policy-shown.toml").write_text(shown.stdout)


def main(binary: Path, folder: Path) -> None:
    if [file.name for file in folder.iterdir()] != ["policy.toml"]:
        sys.exit(f"{folder} must hold a policy.toml and no more: fixtures are never made again")
    policy(binary, folder)
    killed_job(binary, folder / "job-killed")
    stranded_job(binary, folder / "job-stranded")
    dead_host = [f"https://dead.test/down/{number}" for number in range(300)]
    held = ["https://busy.test/busy", "https://slow.test/hang", *dead_host]
    fleet(binary, folder / "fleet-hosts.json", held, parks=1, pauses=1, leases=1)
    outage = [f"https://{number % 5}.test/outage/{number}" for number in range(300)]
    fleet(binary, folder / "fleet-provider.json", outage, parks=1, pauses=0, leases=0)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
