"""Takes a list's file, a folder, a base URL and a number of slots."""

import os
import sys
from pathlib import Path

from retrywise import ZenRowsClient

listing, folder, base_url, slots = sys.argv[1:]
key = os.environ["ZENROWS_API_KEY"]
with ZenRowsClient(key, concurrency=int(slots), base_url=base_url) as client:
    for number, result in enumerate(client.fetch_many(Path(listing).read_text().split())):
        if result.ok and result.response:
            Path(folder, f"{number}.html").write_bytes(result.response.content)
