"""Has a release make what its users store: fixtures.py BINARY NEW_FOLDER."""

import json
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from rig import KEY, LONG_WAITS, NO_BACKOFF, Redis, Rig, kill, wait_until

ROUTES = """\
expect_selector = ["p"]
retries = 0

[accounts.main]
provider = "zenrows"
base_url = "BASE_URL"
price_per_1000 = 0.28

[accounts.spare]
provider = "zenrows"
base_url = "BASE_URL"
key_variable = "SPARE_KEY"
price_per_1000 = 0.5

[[routes]]
name = "basic"
account = "main"

[[routes]]
name = "js"
account = "main"
js_render = true

[[routes]]
name = "premium"
account = "spare"
premium_proxy = true
"""


def states(rig: Rig) -> dict[str, str]:
    with closing(sqlite3.connect(f"file:{rig.dir}/job/job.sqlite?mode=ro", uri=True)) as store:
        return dict(store.execute("SELECT url, state FROM requests"))


def keep_job(rig: Rig, binary: Path, folder: Path) -> None:
    """Copies the job before anything opens it again, less its reserved space."""
    shutil.copytree(rig.dir, folder, ignore=shutil.ignore_patterns(".reserve"))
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


def routed_job(binary: Path, folder: Path) -> None:
    """Three runs over priced routes: one that climbs, a refresh, and one that stops at its cap."""
    refreshed = [f"https://shop.test/{path}" for path in ("same", "changing", "fading")]
    others = ["same#reviews", "other#specs", "gone", "down", "cut", "sold-out"]
    urls = [
        *refreshed,
        *(f"https://shop.test/{path}" for path in others),
        *(f"https://app.test/shell/{number}" for number in range(8)),
        "https://guard.test/guarded",
        "ftp://x",
    ]
    with Rig() as rig:
        rig.write("policy.toml", [ROUTES.replace("BASE_URL", rig.api.url)])
        run = ("run", "urls.txt", "--out=job", "--policy=policy.toml", "-c1", "--patience=0s")
        sitemap = "--sitemap=https://shop.test/sitemap.xml"
        rig.write("urls.txt", urls)
        rig.run(binary, *run, sitemap)
        time.sleep(2)
        rig.write("urls.txt", refreshed)
        rig.run(binary, *run, "--max-age=1s")
        rig.write("urls.txt", [*urls, "https://shop.test/pending", "https://app.test/shell/new"])
        rig.run(binary, *run, sitemap, "--max-credits=1")
        rig.write("policy.toml", [ROUTES.rstrip()])
        keep_job(rig, binary, folder)


def cache(binary: Path, folder: Path) -> None:
    """A cache, and the arguments of each `fetch` that filled it, with the page that it printed."""
    with Rig() as rig:
        shutil.copy(folder.parent / "provider.toml", rig.dir)
        through_api = [
            ["https://shop.test/plain"],
            ["https://shop.test/plain#reviews"],
            ["https://shop.test/other#specs"],
            ["HTTPS://Shop.Test:443/caf%c3%a9/%7Eb?z=1&a=2"],
            ["https://shop.test/priced", "--js-render", "--price-per-1000=0.28"],
            ["https://shop.test/country", "--premium-proxy", "--proxy-country=de"],
            ["https://shop.test/header", "--header=Accept-Language: de"],
            ["https://shop.test/param", "--param=block_resources=image"],
            ["https://app.test/shell/1", "--escalate", "--expect-selector=p"],
            ["https://shop.test/vendor", "--provider=provider.toml"],
        ]
        requests = [[*arguments, rig.to_api] for arguments in through_api]
        requests.append([rig.api.url + "site", "--provider=direct"])
        fetches = []
        for arguments in requests:
            ran = rig.run(binary, "fetch", *arguments, "--cache=cache")
            if ran.returncode:
                sys.exit(ran.stderr)
            fetches.append({"arguments": arguments, "page": ran.stdout})
        shutil.copytree(rig.dir, folder)
        (folder / "fetches.json").write_text(json.dumps(fetches, indent=2) + "\n")
        stats = rig.run(binary, "cache", "stats", "cache", "--json")
        (folder / "stats.json").write_text(stats.stdout)


def providers(binary: Path, folder: Path) -> None:
    """The built-in provider files, of which users keep changed copies."""
    folder.mkdir()
    with Rig() as rig:
        for line in rig.run(binary, "provider", "list").stdout.splitlines():
            name = line.split()[0]
            (folder / f"{name}.toml").write_text(rig.run(binary, "provider", "show", name).stdout)


def dump(rig: Rig, redis: Redis, file: Path) -> None:
    seconds, micros = map(int, redis.ask("TIME"))
    origin = rig.api.url.removesuffix("/v1/")
    head = {"key": KEY, "origin": origin, "time": seconds * 10**6 + micros}
    file.write_text(json.dumps(head | {"records": redis.records()}, indent=2) + "\n")


def learned_fleet(binary: Path, file: Path) -> None:
    """The records of a member that has learned that app.test needs rendering."""
    with Rig() as rig:
        redis = Redis(rig)
        urls = rig.write("urls.txt", [f"https://app.test/shell/{number}" for number in range(8)])
        flags = ("--escalate", "--expect-selector=p", "--price-per-1000=0.28", "-c1")
        rig.run(binary, "run", urls, "--out=job", rig.to_api, f"--fleet={redis.url}", *flags)
        dump(rig, redis, file)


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
        dump(rig, redis, file)


def policy(binary: Path, folder: Path) -> None:
    """What the release makes of the folder's policy.toml, which sets everything."""
    with Rig() as rig:
        shown = rig.run(binary, "policy", "show", f"--policy={folder / 'policy.toml'}")
        if shown.returncode:
            sys.exit(shown.stderr)
        (folder / "policy-shown.toml").write_text(shown.stdout)


def main(binary: Path, folder: Path) -> None:
    if {file.name for file in folder.iterdir()} != {"policy.toml", "provider.toml"}:
        sys.exit(f"{folder} must hold only policy.toml and provider.toml: no fixture is made again")
    policy(binary, folder)
    providers(binary, folder / "providers")
    cache(binary, folder / "cached")
    routed_job(binary, folder / "job-routed")
    killed_job(binary, folder / "job-killed")
    stranded_job(binary, folder / "job-stranded")
    dead_host = [f"https://dead.test/down/{number}" for number in range(300)]
    held = ["https://busy.test/busy", "https://slow.test/hang", *dead_host]
    fleet(binary, folder / "fleet-hosts.json", held, parks=1, pauses=1, leases=1)
    outage = [f"https://{number % 5}.test/outage/{number}" for number in range(300)]
    fleet(binary, folder / "fleet-provider.json", outage, parks=1, pauses=0, leases=0)
    learned_fleet(binary, folder / "fleet-learned.json")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
