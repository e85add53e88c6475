-- From format 1 of job.sqlite to format 2.

-- The last try was the fallback's, so a page is Autoparse's and not Extract's.
ALTER TABLE requests ADD COLUMN fell_back INTEGER NOT NULL DEFAULT 0;

-- The last try may have bought the page that we lack, so another could pay for it twice.
ALTER TABLE requests ADD COLUMN maybe_bought INTEGER NOT NULL DEFAULT 0;
UPDATE requests SET maybe_bought = 1
WHERE state = 'rejected' AND credits = 0 AND credits_uncertain > 0;

-- The last paid body that was not the page. A request has this or `file`, never both.
ALTER TABLE requests ADD COLUMN kept_file TEXT;
-- The length of whichever it has, which `checksum` describes too. Format 1 did not record it.
ALTER TABLE requests ADD COLUMN size INTEGER;
-- Its Content-Type, which names the charset in which it is judged again.
ALTER TABLE requests ADD COLUMN content_type TEXT;

-- A digest of the page checks that the bodies on disk were last judged by. Null for none.
ALTER TABLE job ADD COLUMN checks INTEGER;
-- Bodies that have changed sides, and whose files have yet to follow.
CREATE TABLE moves (
    source TEXT NOT NULL,
    target TEXT NOT NULL
) STRICT;
