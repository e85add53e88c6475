"""Takes a list's file, a folder, a base URL and a number of slots."""

import sys
from pathlib import Path

from retrywise import Job, Policy

listing, folder, base_url, slots = sys.argv[1:]
with Job(folder, base_url=base_url, policy=Policy(concurrency=slots)) as job:
    job.add(Path(listing).read_text().split())
    print(sum(row.state == "done" for row in job.run()))
