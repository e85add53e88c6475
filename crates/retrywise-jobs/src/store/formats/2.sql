-- From format 1 of job.sqlite to format 2.

-- The last try was the fallback's, so a page is Autoparse's and not Extract's.
ALTER TABLE requests ADD COLUMN fell_back INTEGER NOT NULL DEFAULT 0;

-- The last try may have bought the page that we lack, so another could pay for it twice.
ALTER TABLE requests ADD COLUMN maybe_bought INTEGER NOT NULL DEFAULT 0;
UPDATE requests SET maybe_bought = 1
WHERE state = 'rejected' AND credits = 0 AND credits_uncertain > 0;

-- The last paid body that was not the page. Only a failed refresh leaves this beside `file`.
ALTER TABLE requests ADD COLUMN kept_file TEXT;
-- The length of whichever it has, which `checksum` describes too. Format 1 did not record it.
ALTER TABLE requests ADD COLUMN size INTEGER;
-- Its Content-Type, which names the charset in which it is judged again.
ALTER TABLE requests ADD COLUMN content_type TEXT;

-- Where its redirects ended, without secrets, if that is known.
ALTER TABLE requests ADD COLUMN final_url TEXT;
-- When it came, in milliseconds since the Unix epoch.
ALTER TABLE requests ADD COLUMN fetched INTEGER;
UPDATE requests SET fetched = ended WHERE file IS NOT NULL;

-- The files and the sitemaps that `line` counts in. Format 1 had one input, and did not name it.
CREATE TABLE inputs (
    id   INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;
ALTER TABLE requests ADD COLUMN input INTEGER;
-- The other cells of a request's row of input, if it has any.
CREATE TABLE cells (
    request INTEGER PRIMARY KEY,
    columns TEXT NOT NULL               -- a JSON object of strings, without secrets
) STRICT;

-- Its body is more input, and no page. Such requests have the lanes of tier -1.
ALTER TABLE requests ADD COLUMN is_sitemap INTEGER NOT NULL DEFAULT 0;

-- The last run took a 404 or a 410 for an answer.
ALTER TABLE job ADD COLUMN missing_ok INTEGER NOT NULL DEFAULT 0;

-- A digest of the page checks that the bodies on disk were last judged by. Null for none.
ALTER TABLE job ADD COLUMN checks INTEGER;
-- Bodies that have changed sides or been replaced, and whose files have yet to follow.
CREATE TABLE moves (
    source TEXT NOT NULL,
    target TEXT                         -- null to delete it
) STRICT;

-- How many claims have ever been granted. The file job.claims repeats it.
ALTER TABLE job ADD COLUMN claims INTEGER NOT NULL DEFAULT 0;

-- The account and the route of the last try. Format 1 did not name its routes.
ALTER TABLE requests ADD COLUMN account TEXT;
ALTER TABLE requests ADD COLUMN route TEXT;
UPDATE requests SET account = (SELECT options ->> 'provider' FROM job), route = '' WHERE tries > 0;

-- What each request has spent on each route. The names are empty where they are not known.
CREATE TABLE charges (
    request           INTEGER NOT NULL,
    account           TEXT NOT NULL,
    route             TEXT NOT NULL,
    tries             INTEGER NOT NULL,
    credits           INTEGER NOT NULL,
    credits_uncertain INTEGER NOT NULL,
    bytes             INTEGER NOT NULL,
    bought            INTEGER,           -- when it paid for this route's answer, and must not again
    past_pages        INTEGER NOT NULL DEFAULT 0,  -- as in `requests`
    past_credits      INTEGER NOT NULL DEFAULT 0,
    past_bytes        INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (request, account, route)
) STRICT, WITHOUT ROWID;
INSERT INTO charges
SELECT id, coalesce(account, ''), '', tries, credits, credits_uncertain, bytes, NULL, 0, 0, 0
FROM requests WHERE tries > 0;

-- The latest prices, as exact decimals. With no [accounts], an account is named for its provider.
CREATE TABLE prices (
    account  TEXT PRIMARY KEY,
    per_1000 TEXT,
    per_gb   TEXT
) STRICT;
-- The most credits that the last run's routes could charge for one try.
ALTER TABLE job ADD COLUMN dearest_route INTEGER NOT NULL DEFAULT 0;

-- What is known of each host's routes.
CREATE TABLE learned (
    host     TEXT PRIMARY KEY,
    record   TEXT NOT NULL,             -- JSON, as the core writes it
    route    TEXT NOT NULL,             -- where its pages start
    settings TEXT NOT NULL              -- the same, as lines of a policy file
) STRICT, WITHOUT ROWID;

-- The bill by the second in which it was run up, for spend.period.
CREATE TABLE spend (
    second            INTEGER NOT NULL,  -- since the Unix epoch
    account           TEXT NOT NULL,
    credits           INTEGER NOT NULL DEFAULT 0,
    credits_uncertain INTEGER NOT NULL DEFAULT 0,
    bytes             INTEGER NOT NULL DEFAULT 0,
    metered           INTEGER NOT NULL DEFAULT 0,  -- bytes on the wire, of any account or no try
    PRIMARY KEY (second, account)
) STRICT, WITHOUT ROWID;

-- Format 1 knew only when each request last ended.
INSERT INTO spend
SELECT coalesce(ended / 1000, unixepoch()), coalesce(account, ''),
    sum(credits), sum(credits_uncertain), sum(bytes), sum(bytes)
FROM requests WHERE tries > 0 GROUP BY 1, 2;
-- Its bytes of no try count in the period in which it is migrated.
INSERT INTO spend (second, account, metered)
SELECT unixepoch(), '', max(0, bytes - (SELECT coalesce(sum(bytes), 0) FROM requests)) FROM job WHERE true
ON CONFLICT DO UPDATE SET metered = metered + excluded.metered;
UPDATE job SET bytes = max(bytes, (SELECT coalesce(sum(bytes), 0) FROM requests));

CREATE TRIGGER meter AFTER UPDATE OF bytes ON job BEGIN
    INSERT INTO spend (second, account, metered) VALUES (unixepoch(), '', new.bytes - old.bytes)
    ON CONFLICT DO UPDATE SET metered = metered + excluded.metered;
END;

-- Its page came from the cache, and so by no try.
ALTER TABLE requests ADD COLUMN cached INTEGER NOT NULL DEFAULT 0;
-- The last run was offline, so none of its claims was sent.
ALTER TABLE job ADD COLUMN offline INTEGER NOT NULL DEFAULT 0;

-- The body's validators, for a conditional request.
ALTER TABLE requests ADD COLUMN etag TEXT;
ALTER TABLE requests ADD COLUMN last_modified TEXT;
-- Whether its last refresh brought other bytes. Null if there was none, or it failed.
ALTER TABLE requests ADD COLUMN changed INTEGER;
-- It has changed since results.jsonl was last written.
ALTER TABLE requests ADD COLUMN is_unlisted INTEGER NOT NULL DEFAULT 0;
-- It had a page, until other checks rejected that.
ALTER TABLE requests ADD COLUMN was_done INTEGER NOT NULL DEFAULT 0;
-- That of `kept_file`, if a refresh got it for a bad page.
ALTER TABLE requests ADD COLUMN kept_checksum INTEGER;
-- JSON: the state, reason, status and code with which its last refresh failed.
ALTER TABLE requests ADD COLUMN refresh_failure TEXT;
-- The pages that refreshes have replaced, and what the tries that brought those cost.
ALTER TABLE requests ADD COLUMN past_pages INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN past_credits INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN past_bytes INTEGER NOT NULL DEFAULT 0;

-- A queue's order: the least tried for this page, and of those being refreshed the longest untried.
ALTER TABLE requests ADD COLUMN recent_tries INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN stale_since INTEGER NOT NULL DEFAULT 0;
UPDATE requests SET recent_tries = tries WHERE tries > 0;
DROP INDEX waiting;
CREATE INDEX waiting ON requests (lane, passes, recent_tries, stale_since) WHERE state = 'pending';

-- The page of each request that is being refreshed, as `requests` had it.
CREATE TABLE previous (
    request       INTEGER PRIMARY KEY,
    status        INTEGER,
    account       TEXT,
    route         TEXT,
    fell_back     INTEGER NOT NULL,
    cached        INTEGER NOT NULL,
    page_credits  INTEGER NOT NULL,
    page_bytes    INTEGER NOT NULL,
    ended         INTEGER,
    fetched       INTEGER,
    file          TEXT NOT NULL,
    checksum      INTEGER,
    size          INTEGER,
    content_type  TEXT,
    final_url     TEXT,
    etag          TEXT,
    last_modified TEXT,
    is_intact     INTEGER NOT NULL      -- its file is still there, so a 304 is an answer
) STRICT;
