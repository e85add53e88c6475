-- Format 1 of job.sqlite. The number is in PRAGMA user_version.

CREATE TABLE job (
    options TEXT,                       -- JSON: what every request has in common
    command TEXT,                       -- the last command, without its secrets
    bytes   INTEGER NOT NULL DEFAULT 0, -- on the wire, over all invocations
    address TEXT NOT NULL DEFAULT ''    -- the base URL's host for the first pages, if one was given
) STRICT;
INSERT INTO job DEFAULT VALUES;

-- One queue for each host and price tier.
CREATE TABLE lanes (
    id    INTEGER PRIMARY KEY,
    host  TEXT NOT NULL,
    tier  INTEGER NOT NULL,
    least INTEGER NOT NULL,             -- the credits that one page can cost
    most  INTEGER NOT NULL,
    UNIQUE (host, tier)
) STRICT;

CREATE TABLE requests (
    id                INTEGER PRIMARY KEY,
    identity          BLOB UNIQUE,      -- null for an invalid line
    lane              INTEGER,          -- null for an invalid line
    line              INTEGER NOT NULL,
    url               TEXT NOT NULL,
    fields            TEXT,             -- JSON: the row's method, params, headers, body and defaults
    state             TEXT NOT NULL,
    passes            INTEGER NOT NULL DEFAULT 0,
    reached           INTEGER NOT NULL DEFAULT 0,  -- an earlier pass reached the other side
    reason            TEXT,
    status            INTEGER,
    code              TEXT,
    tries             INTEGER NOT NULL DEFAULT 0,
    credits           INTEGER NOT NULL DEFAULT 0,
    credits_uncertain INTEGER NOT NULL DEFAULT 0,
    bytes             INTEGER NOT NULL DEFAULT 0,
    page_credits      INTEGER NOT NULL DEFAULT 0,  -- the part that the successful try cost
    page_bytes        INTEGER NOT NULL DEFAULT 0,
    file              TEXT,
    checksum          INTEGER,          -- XXH3 of the page
    ended             INTEGER           -- milliseconds since the Unix epoch
) STRICT;
CREATE INDEX waiting ON requests (lane, passes, tries) WHERE state = 'pending';

-- The ids that the input gave to each request.
CREATE TABLE ids (
    request INTEGER NOT NULL,
    id      TEXT NOT NULL,
    line    INTEGER NOT NULL,
    PRIMARY KEY (request, id)
) STRICT, WITHOUT ROWID;

-- Paid pages whose files could not be written. The next run writes them out.
CREATE TABLE stranded (
    request INTEGER PRIMARY KEY,
    body    BLOB NOT NULL
) STRICT;
