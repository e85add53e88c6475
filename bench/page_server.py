"""A stand-in API that serves full-sized pages, already compressed, after a fixed delay."""

from __future__ import annotations

import asyncio
import gzip
import json
import os
import random
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import brotli  # type: ignore[import-untyped,import-not-found,unused-ignore]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd  # type: ignore[import-not-found,unused-ignore]

# At the levels that web servers use.
CODINGS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": lambda page: gzip.compress(page, 6),
    "br": lambda page: brotli.compress(page, quality=5),
    "zstd": zstd.compress,
}


def sample_pages() -> list[bytes]:
    """The `.html` files in the folder that PAGES names, or else made-up pages of 100 kB."""
    if folder := os.environ.get("PAGES"):
        return [file.read_bytes() for file in sorted(Path(folder).glob("*.html"))]
    return [_product_page(random.Random(seed)) for seed in range(20)]


def _product_page(dice: random.Random) -> bytes:
    words = ["".join(dice.choices("etaoinshrdlu", k=dice.randint(2, 9))) for _ in range(500)]
    offer = {"@type": "Offer", "price": dice.randint(1, 99), "priceCurrency": "EUR"}
    product = {"@context": "https://schema.org", "@type": "Product", "name": words[0]}
    links = (
        f'<li class="{dice.choice(words)}"><a href="/p/{dice.randrange(10**6)}">'
        f"{' '.join(dice.choices(words, k=8))}</a></li>"
        for _ in range(1000)
    )
    data = json.dumps({**product, "sku": words[1], "offers": offer})
    head = f'<title>{words[0]}</title><script type="application/ld+json">{data}</script>'
    return f"<!doctype html>{head}<h1>{words[0]}</h1><ul>{''.join(links)}</ul>".encode()


def urls(count: int) -> list[str]:
    return [f"https://shop{number % 10}.test/item-{number}" for number in range(count)]


@contextmanager
def serving(pages: list[bytes], coding: str, latency: float) -> Iterator[str]:
    """Gives its base URL. Whatever a client accepts, it gets this coding."""
    answers = [_answer(CODINGS[coding](page), coding) for page in pages]

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while item := re.search(rb"item-(\d+)", await reader.readuntil(b"\r\n\r\n")):
                await asyncio.sleep(latency)
                writer.write(answers[int(item[1]) % len(answers)])
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(converse, "127.0.0.1", 0, backlog=1000))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()


def _answer(body: bytes, coding: str) -> bytes:
    head = [
        "HTTP/1.1 200 OK",
        "Content-Type: text/html; charset=utf-8",
        f"Content-Length: {len(body)}",
        "X-Request-Credits: 1",
        *([] if coding == "identity" else [f"Content-Encoding: {coding}"]),
    ]
    return "\r\n".join([*head, "\r\n"]).encode() + body
