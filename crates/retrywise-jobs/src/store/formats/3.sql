-- The tables of format 3 that are not as format 2 had them. Times are milliseconds since the Unix
-- epoch. `lanes`, `inputs`, `ids`, `cells`, `learned` and `moves` are in 1.sql and 2.sql.

CREATE TABLE job (
    options    TEXT,                        -- JSON: what every request has in common
    command    TEXT,                        -- the last command, without its secrets
    address    TEXT NOT NULL DEFAULT '',    -- the base URL's host for the first pages, if any
    is_sandbox INTEGER,                     -- whether its pages are made up; null until that is known
    proxies    BLOB,                        -- a digest of the proxies that the validators came through
    missing_ok INTEGER NOT NULL DEFAULT 0,  -- the last run took a missing page for an answer
    checks     INTEGER,                     -- a digest of the checks that last judged its bodies
    has_checks INTEGER NOT NULL DEFAULT 0,  -- some of those checks were the user's own
    has_a_cap  INTEGER NOT NULL DEFAULT 0,  -- the last run had a spend cap
    claims     INTEGER NOT NULL DEFAULT 0,  -- this plus the last id in `tries` is the count in job.claims
    synced     INTEGER NOT NULL DEFAULT 0,  -- the files of `pages` up to this id are durable
    told       INTEGER NOT NULL DEFAULT 0,  -- results.jsonl has reported `changes` up to this id
    fields     TEXT,                        -- JSON: the names of the last run's fields
    read_with  INTEGER,                     -- a digest of those fields' definitions
    follows    INTEGER,                     -- a digest of the selectors whose links the last run followed
    outlook    TEXT,                        -- JSON: the time left, and what the run waits for
    planner    TEXT,                        -- JSON: what the planner of refreshes has learned
    freshness  TEXT,                        -- JSON: how right the last run left the table
    summed_until INTEGER NOT NULL DEFAULT 0,  -- before this, `tries` may be summed up by month
    night_try    INTEGER NOT NULL DEFAULT 0,  -- `nights` covers `tries` up to this id
    night_change INTEGER NOT NULL DEFAULT 0   -- `nights` covers `changes` up to this id
) STRICT;

-- One row for each distinct request or invalid line: what it is, and how its last fetch ended.
CREATE TABLE requests (
    id          INTEGER PRIMARY KEY,
    identity    BLOB UNIQUE,                -- null for an invalid line
    lane        INTEGER,                    -- null for an invalid line
    input       INTEGER,
    line        INTEGER NOT NULL,
    url         TEXT NOT NULL,
    parts       TEXT,                       -- JSON: the row's method, params, headers and body
    is_sitemap  INTEGER NOT NULL DEFAULT 0,
    is_listed   INTEGER NOT NULL DEFAULT 1, -- the last run's input named it
    state       TEXT NOT NULL,              -- if `page` is set, a failed state is a refresh's
    reason      TEXT,
    status      INTEGER,
    code        TEXT,
    route       INTEGER,                    -- the route of its last try
    may_be_paid INTEGER NOT NULL DEFAULT 0, -- its last try may have bought the page that we lack
    ended       INTEGER,
    page        INTEGER,                    -- its good page, if it has one
    changed     INTEGER,                    -- whether its last refresh changed its row
    freed       INTEGER NOT NULL DEFAULT 0, -- routes of its tries up to this id may be bought again
    first_seen  INTEGER,                    -- `changes` is complete for its fields from this time
    sitemap     INTEGER,                    -- the fetched sitemap that last named it
    lastmod     INTEGER,                    -- a digest of its date there; 1 for none, 0 once it is dropped
    seen_lastmod INTEGER,                   -- `lastmod` when its page was last fetched
    parent      INTEGER,                    -- the request whose page links to it, if no input names it
    depth       INTEGER NOT NULL DEFAULT 0, -- how many links lead to it from the input
    is_robots   INTEGER NOT NULL DEFAULT 0, -- a sitemap that is only a robots.txt, read for its rules
    handed      INTEGER,                    -- its `ended` when its row was last delivered
    found_by    TEXT                        -- the selector that matches its link on its parent's page
) STRICT;
CREATE INDEX requests_by_parent ON requests (parent) WHERE parent IS NOT NULL;

-- The links to follow from each request's newest good page.
CREATE TABLE links (
    request   INTEGER PRIMARY KEY,
    checksum  INTEGER,                      -- the checksum of the page that has the links
    read_with INTEGER,                      -- a digest of the selectors
    urls      TEXT,                         -- JSON pairs of a selector and its URLs; null if there are none
    is_spared INTEGER NOT NULL              -- the page fails `expect_*`, but passes because it has links
) STRICT;

-- A route at one price, so that a try keeps what it cost. Prices are exact decimals.
CREATE TABLE routes (
    id       INTEGER PRIMARY KEY,
    account  TEXT NOT NULL,                 -- both names are empty where they are not known
    name     TEXT NOT NULL,
    per_1000 TEXT,
    per_gb   TEXT
) STRICT;

-- The bill. A try's row is durable before the try leaves, at the most that it can cost.
CREATE TABLE tries (
    id                INTEGER PRIMARY KEY,
    request           INTEGER,              -- null once it is summed up by day
    lane              INTEGER,              -- null for bytes that belong to no try
    route             INTEGER NOT NULL,
    at                INTEGER NOT NULL,
    verdict           TEXT,                 -- page, sitemap, missing, bad_page or failure; null in flight
    is_bought         INTEGER NOT NULL DEFAULT 0,  -- its route must not be paid for again
    count             INTEGER NOT NULL DEFAULT 1,
    credits           INTEGER NOT NULL DEFAULT 0,
    credits_uncertain INTEGER NOT NULL DEFAULT 0,
    bytes             INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX tries_by_request ON tries (request) WHERE request IS NOT NULL;

-- Each request's share of the tries that have been summed up by day.
CREATE TABLE past_tries (
    request           INTEGER NOT NULL,
    route             INTEGER NOT NULL,
    count             INTEGER NOT NULL,
    credits           INTEGER NOT NULL,
    credits_uncertain INTEGER NOT NULL,
    bytes             INTEGER NOT NULL,
    PRIMARY KEY (request, route)
) STRICT, WITHOUT ROWID;

-- One row for each body that is kept.
CREATE TABLE pages (
    id            INTEGER PRIMARY KEY,
    request       INTEGER NOT NULL,
    try           INTEGER,
    route         INTEGER,                  -- null if it came from the cache
    at            INTEGER NOT NULL,
    status        INTEGER,
    code          TEXT,                     -- the check that it fails; null for a good page
    is_unusable   INTEGER NOT NULL DEFAULT 0,  -- no check could pass it: it is undecodable, say
    variant       TEXT,                     -- the country and format asked for; null if not known
    fell_back     INTEGER NOT NULL DEFAULT 0,
    file          TEXT,                     -- null once it is lost, and to be bought again
    checksum      INTEGER,                  -- XXH3
    size          INTEGER,
    content_type  TEXT,
    final_url     TEXT,                     -- without secrets
    etag          TEXT,
    last_modified TEXT,
    unseated      TEXT,                     -- why it is no longer the page: 'check' or 'missing'
    fields        TEXT,                     -- JSON: a good page's values
    read_with     INTEGER                   -- a digest of those fields' definitions
) STRICT;
CREATE INDEX pages_by_request ON pages (request);

-- The history of the job's table: one row each time that a request's row has changed.
CREATE TABLE changes (
    id      INTEGER PRIMARY KEY,
    request INTEGER NOT NULL,
    page    INTEGER,                        -- the body that showed it, whose row may be gone
    since   INTEGER,                        -- the time of the answer before; null for a new page
    at      INTEGER NOT NULL,               -- the time of the answer that showed the change
    kind    TEXT NOT NULL,                  -- new, changed, missing or back
    fields  TEXT                            -- JSON: [name, old, new] for each that differs
) STRICT;
CREATE INDEX changes_by_request ON changes (request);

-- One row for each run that sent anything.
CREATE TABLE nights (
    id      INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,               -- when it began
    credits INTEGER NOT NULL,               -- including uncertain credits
    bytes   INTEGER NOT NULL,
    fetched INTEGER NOT NULL,               -- pages, and answers that a page is missing
    changes INTEGER NOT NULL,               -- rows that changed, went missing or came back
    fresh   REAL                            -- the share of the rows that it left right, if it knew
) STRICT;

-- Paid bodies whose files could not be written. The next run writes them out.
CREATE TABLE stranded (
    page INTEGER PRIMARY KEY,
    body BLOB NOT NULL
) STRICT;
