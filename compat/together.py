"""A release and today's build, on one fleet and on one job: together.py RELEASE TODAY."""

import json
import sys
import time
from pathlib import Path

from rig import LONG_WAITS, NO_BACKOFF, Redis, Rig, finish, kill, wait_until

URLS = [f"https://shop.test/{number}" for number in range(200)]


def they_share_one_cap(rig: Rig, release: Path, today: Path) -> None:
    rig.api.latency = 0.05
    run = ("run", rig.write("urls.txt", URLS), rig.to_api, f"--fleet={Redis(rig).url}", "--json")
    for cap, code in [(120, 3), (200, 0)]:
        members = [
            rig.start(binary, *run, f"--out={n}", f"--shard={n}/2", f"--max-credits={cap}", "-c4")
            for n, binary in enumerate([release, today], start=1)
        ]
        for ran in map(finish, members):
            assert ran.returncode == code, ran
            assert "server is away" not in ran.stderr, ran
            assert json.loads(ran.stdout)["done"] > 0, ran
        assert len(rig.api.seen) == len(set(rig.api.seen)) == cap, len(rig.api.seen)


def the_release_obeys_todays_records(rig: Rig, release: Path, today: Path) -> None:
    redis = Redis(rig)
    flags = (rig.to_api, f"--fleet={redis.url}", *NO_BACKOFF, *LONG_WAITS)
    dead_host = [f"https://dead.test/down/{number}" for number in range(300)]
    urls = rig.write("first.txt", ["https://busy.test/busy", "https://slow.test/hang", *dead_host])
    # A parked host whose failures are free may be sampled.
    member = rig.start(today, "run", urls, "--out=first", "--set=metered=true", *flags)
    signs = ('"next_probe"', '"renewed_by"', '"expires"')
    wait_until(lambda: [*map(redis.count, signs)] == [1, 1, 1], "a park, a pause and a lease")
    kill(member)

    rig.api.seen.clear()
    urls = rig.write("second.txt", ["https://busy.test/1", "https://dead.test/1", *URLS])
    rig.start(release, "run", urls, "--out=second", "--max-credits=30", *flags)
    wait_until(lambda: len(rig.api.seen) >= 29, "all but the lease's credit is spent")
    time.sleep(1)
    assert len(rig.api.seen) == 29, rig.api.seen
    assert set(rig.api.seen) <= set(URLS), rig.api.seen


def today_resumes_the_releases_killed_job(rig: Rig, release: Path, today: Path) -> None:
    rig.api.latency = 0.05
    run = ("run", rig.write("urls.txt", URLS), "--out=job", "-c4", rig.to_api)
    process = rig.start(release, *run)
    wait_until(lambda: len(rig.api.seen) >= 60, "the job is under way")
    kill(process)
    before = json.loads(rig.run(release, "status", "job", "--json").stdout)
    assert before["pending"] > before["in_flight"], before

    ran = rig.run(today, *run)
    assert ran.returncode == min(before["in_flight"], 1), ran
    assert len(rig.api.seen) == len(set(rig.api.seen)), "a page was bought twice"
    rows = map(json.loads, (rig.dir / "job/results.jsonl").read_text().splitlines())
    done = [row for row in rows if row["state"] == "done"]
    assert len(done) == len(URLS) - before["in_flight"], (len(done), before)
    for row in done:
        assert (rig.dir / "job" / row["file"]).read_text() == f"<p>{row['url']}</p>", row


def main(release: Path, today: Path) -> None:
    for check in (
        they_share_one_cap,
        the_release_obeys_todays_records,
        today_resumes_the_releases_killed_job,
    ):
        with Rig() as rig:
            check(rig, release, today)
        print(f"ok: {check.__name__.replace('_', ' ')}")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
