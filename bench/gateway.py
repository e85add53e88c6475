"""Compares the requests a second through the gateway and through nginx, to one upstream."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from rig import KEY, ROOT, arguments, gateway, measure, medians, table

CONNECTIONS = 64
CORES = os.cpu_count() or 1
PAGE = f"<html><body>{'x' * 1000}</body></html>"
NGINX = "nginx `proxy_pass`"

NGINX_CONF = """
daemon off;
pid nginx.pid;
worker_processes {workers};
events {{ worker_connections 1000; }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    {upstreams}
    server {{
        listen 127.0.0.1:{port} reuseport;
        location /v1/ {{ {location} }}
    }}
}}
"""
FIXED_PAGE = f"""
    default_type text/html;
    add_header Concurrency-Limit 1000;
    add_header Concurrency-Remaining 900;
    add_header X-Request-Credits 1;
    add_header X-Request-Cost 0.001;
    add_header X-Request-Id $connection-$connection_requests;
    add_header Zr-Final-Url https://shop.test/item;
    return 200 "{PAGE}";
"""
PROXY_PASS = 'proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";'


@contextmanager
def nginx(workers: int, location: str, upstreams: str = "") -> Iterator[str]:
    """Runs nginx on a free port, and gives its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as prefix:
        conf = NGINX_CONF.format(workers=workers, port=port, location=location, upstreams=upstreams)
        Path(prefix, "nginx.conf").write_text(conf)
        with subprocess.Popen(
            ["nginx", "-p", prefix, "-c", "nginx.conf", "-e", "stderr"]
        ) as server:
            try:
                # It writes this file once it is listening.
                while not Path(prefix, "nginx.pid").exists():
                    if server.poll() is not None:
                        raise SystemExit("nginx did not start")
                    time.sleep(0.05)
                yield f"http://127.0.0.1:{port}/v1/"
            finally:
                server.terminate()


def requests_a_second(name: str, base_url: str, seconds: int) -> float:
    load = ["--threads", 1, "--connections", CONNECTIONS, "--duration", seconds, "--timeout", 10]
    script = ROOT / "bench/gateway.lua"
    wrk = measure(["wrk", *load, "--script", script, f"{base_url}?apikey={KEY}"])
    if wrk.exit_code:
        raise SystemExit(f"wrk failed on {name}: {wrk.stdout}{wrk.stderr}")
    summary = json.loads(wrk.stdout.splitlines()[-1])
    if summary["failed"] or not summary["requests"]:
        raise SystemExit(f"not every request through {name} got a page:\n{wrk.stdout}")
    return float(summary["requests"] / summary["seconds"])


def main() -> None:
    seconds, rounds = (1, 1) if arguments(__doc__).parse_args().quick else (10, 3)
    with nginx(1, FIXED_PAGE) as api:
        pool = f"keepalive {CONNECTIONS}; keepalive_requests 1000000000;"
        upstream = f"upstream api {{ server {urlsplit(api).netloc}; {pool} }}"
        with (
            nginx(CORES, PROXY_PASS, upstream) as proxy,
            gateway(api) as ours,
            gateway(api, "--max-credits", "1000000000") as capped,
        ):
            routes = {
                "`retrywise serve`": ours.base_url,
                "The same with a cap, in a ledger": capped.base_url,
                NGINX: proxy,
                "No proxy": api,
            }
            runs = {name: partial(requests_a_second, name, url) for name, url in routes.items()}
            for warm_up in runs.values():
                warm_up(1)
            rates = medians({name: partial(run, seconds) for name, run in runs.items()}, rounds)
    print(
        f"wrk with {CONNECTIONS} connections for {seconds} s, median of {rounds}. The upstream is "
        f"nginx returning a fixed page of {len(PAGE):,} bytes. All share {CORES} cores.\n"
    )
    table(
        ["Through", "Requests a second", "Share of nginx's"],
        [[name, f"{rate:,.0f}", f"{rate / rates[NGINX]:.0%}"] for name, rate in rates.items()],
    )


if __name__ == "__main__":
    main()
