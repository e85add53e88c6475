"""Runs a job with 50 pages of 20 MB in flight at once, and measures its memory."""

from __future__ import annotations

import gzip
import json
import random
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import RETRYWISE, Usage, arguments, measure, table

SLOTS = 50
MEGABYTE = random.Random(0).randbytes(500_000).hex().encode()


class Api(ThreadingHTTPServer):
    """Holds back the end of each page until every slot has had the rest of one."""

    request_queue_size = SLOTS

    def __init__(self, megabytes: int, coding: str) -> None:
        super().__init__(("127.0.0.1", 0), Page)
        self.megabytes, self.coding = megabytes, coding
        # A gzip body may be a series of gzip streams.
        self.piece = gzip.compress(MEGABYTE) if coding == "gzip" else MEGABYTE
        self.all_slots = threading.Barrier(SLOTS, timeout=60)


class Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Api

    def do_GET(self) -> None:
        api = self.server
        self.send_response_only(200)
        self.send_header("Content-Encoding", api.coding)
        self.send_header("Content-Length", str(api.megabytes * len(api.piece)))
        self.end_headers()
        for _ in range(api.megabytes - 1):
            self.wfile.write(api.piece)
        api.all_slots.wait()
        self.wfile.write(api.piece)


def run_job(pages: int, megabytes: int, coding: str) -> Usage:
    with tempfile.TemporaryDirectory() as scratch, Api(megabytes, coding) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        listing, job = Path(scratch, "urls.txt"), Path(scratch, "job")
        listing.write_text("".join(f"https://shop.test/{i}\n" for i in range(pages)))
        command = [RETRYWISE, "run", listing, "--out", job, "--json", "--quiet"]
        slots = ["--concurrency", SLOTS, "--set", f"start_slots={SLOTS}"]
        usage = measure([*command, *slots, "--base-url", f"http://127.0.0.1:{api.server_port}/"])
        api.shutdown()
        sizes = [page.stat().st_size for page in job.glob("pages/*/*")]
    if not usage.stdout:
        raise SystemExit(usage.stderr)
    if json.loads(usage.stdout)["done"] != pages or sizes != pages * [megabytes * len(MEGABYTE)]:
        raise SystemExit(f"not all {pages} pages were obtained whole")
    return usage


def main() -> None:
    pages, megabytes = (SLOTS, 2) if arguments(__doc__).parse_args().quick else (2 * SLOTS, 20)
    runs = {coding: run_job(pages, megabytes, coding) for coding in ("identity", "gzip")}
    table(
        ["Coding", "Pages", "Each", "Slots", "Peak memory"],
        [
            [coding, pages, f"{megabytes} MB", SLOTS, f"{usage.peak_mib:.0f} MiB"]
            for coding, usage in runs.items()
        ],
    )


if __name__ == "__main__":
    main()
