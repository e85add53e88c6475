"""Measures how full `run` keeps the plan's slots when nothing fails."""

from __future__ import annotations

from clients import OURS, fetch_all
from rig import arguments, sandbox, table

SLOTS = (20, 400)
LATENCY_MS = 500


def row(slots: int, pages_per_slot: int) -> list[object]:
    urls = slots * pages_per_slot
    with sandbox(slots=slots, latency=f"{LATENCY_MS}ms") as api:
        fetch_all(OURS, api, urls, slots)
        bill = api.bill()
    times = [f"{pages_per_slot * LATENCY_MS / 1000:.1f} s", f"{bill['seconds']:.1f} s"]
    use = f"{bill['slot_use']:.1%}"
    return [slots, f"{LATENCY_MS} ms", f"{urls:,}", *times, use, bill["over_limit"]]


def main() -> None:
    pages_per_slot = 3 if arguments(__doc__).parse_args().quick else 200
    rows = [row(slots, pages_per_slot) for slots in SLOTS]
    print("Slot use is the sandbox's, over the whole run: the ramp-up and the tail count.\n")
    table(["Slots", "Latency", "URLs", "Ideal time", "Time", "Slot use", "429s"], rows)


if __name__ == "__main__":
    main()
