"""Takes a list's file, a folder, a base URL and a number of slots."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from requests import Response, Session
from requests.adapters import HTTPAdapter

listing, folder, base_url, slots = sys.argv[1:]
key, session = os.environ["ZENROWS_API_KEY"], Session()
session.mount(base_url, HTTPAdapter(pool_maxsize=int(slots)))


def fetch(url: str) -> Response:
    return session.get(base_url, params={"apikey": key, "url": url})


with ThreadPoolExecutor(int(slots)) as threads:
    for number, response in enumerate(threads.map(fetch, Path(listing).read_text().split())):
        if response.ok:
            Path(folder, f"{number}.html").write_bytes(response.content)
