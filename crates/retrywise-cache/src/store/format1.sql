-- Format 1 of cache.sqlite. The number is in PRAGMA user_version.

CREATE TABLE pages (
    key               BLOB NOT NULL UNIQUE, -- a hash of the request
    fetched           INTEGER NOT NULL,     -- microseconds since the Unix epoch
    size              INTEGER NOT NULL,     -- what it counts for against cache.max_size
    checksum          INTEGER NOT NULL,     -- XXH3 of the key and of all that a hit is given
    status            INTEGER NOT NULL,
    fell_back         INTEGER NOT NULL,
    credits           INTEGER NOT NULL,     -- what its fetch cost
    credits_uncertain INTEGER NOT NULL,
    bytes             INTEGER NOT NULL,
    cost              TEXT,                 -- an exact decimal
    final_url         TEXT,
    headers           BLOB NOT NULL,        -- `name:value` and a line feed for each
    body              BLOB NOT NULL
) STRICT;
CREATE INDEX oldest ON pages (fetched);

CREATE TABLE totals (
    pages   INTEGER NOT NULL DEFAULT 0,
    size    INTEGER NOT NULL DEFAULT 0,
    hits    INTEGER NOT NULL DEFAULT 0,
    credits INTEGER NOT NULL DEFAULT 0,     -- what those hits have saved
    bytes   INTEGER NOT NULL DEFAULT 0,
    cost    TEXT
) STRICT;
INSERT INTO totals DEFAULT VALUES;

CREATE TRIGGER added AFTER INSERT ON pages BEGIN
    UPDATE totals SET pages = pages + 1, size = size + new.size;
END;
CREATE TRIGGER dropped AFTER DELETE ON pages BEGIN
    UPDATE totals SET pages = pages - 1, size = size - old.size;
END;
