-- Format 1 of a ledger. The number is in PRAGMA user_version. Times are seconds since the Unix epoch.

-- The core's record of each account, as JSON.
CREATE TABLE accounts (
    tag       TEXT PRIMARY KEY,             -- a hash of the provider, its address and the key or proxy
    provider  TEXT NOT NULL,
    record    TEXT NOT NULL,
    has_spent INTEGER NOT NULL,
    written   INTEGER NOT NULL
) STRICT;

-- The same for each of its hosts: parks, rates and learned routes.
CREATE TABLE hosts (
    key     TEXT PRIMARY KEY,               -- the account's tag, a colon and a hash of the host
    record  TEXT NOT NULL,
    written INTEGER NOT NULL
) STRICT;

-- What was spent. A try in flight is here at the most that it is expected to cost.
CREATE TABLE bill (
    day               INTEGER NOT NULL,     -- days since the Unix epoch, by UTC
    tag               TEXT NOT NULL,
    account           TEXT NOT NULL,        -- its name in the policy
    host              TEXT NOT NULL,        -- empty once the row stands for all hosts
    route             TEXT NOT NULL,
    job               INTEGER NOT NULL,     -- a hash of the folder of the job that has it too, or 0
    per_1000          TEXT NOT NULL,        -- exact decimals; empty with no price
    per_gb            TEXT NOT NULL,
    tries             INTEGER NOT NULL,
    credits           INTEGER NOT NULL,
    credits_uncertain INTEGER NOT NULL,
    bytes             INTEGER NOT NULL,
    PRIMARY KEY (day, tag, account, host, route, job, per_1000, per_gb)
) STRICT, WITHOUT ROWID;

CREATE TABLE upkeep (
    tidied       INTEGER NOT NULL DEFAULT 0,
    summed_until INTEGER NOT NULL DEFAULT 0 -- before this day, a row stands for its whole month
) STRICT;
INSERT INTO upkeep DEFAULT VALUES;
