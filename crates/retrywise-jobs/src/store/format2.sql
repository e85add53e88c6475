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

-- How many claims have ever been granted. The file job.claims repeats it.
ALTER TABLE job ADD COLUMN claims INTEGER NOT NULL DEFAULT 0;

-- The bill by the second in which it was run up, for spend.period. The triggers keep it.
CREATE TABLE spend (
    second            INTEGER PRIMARY KEY,  -- since the Unix epoch
    credits           INTEGER NOT NULL,
    credits_uncertain INTEGER NOT NULL,
    bytes             INTEGER NOT NULL
) STRICT;

-- Format 1 knew only when each request last ended.
INSERT INTO spend
SELECT coalesce(ended / 1000, unixepoch()), sum(credits), sum(credits_uncertain), sum(bytes)
FROM requests WHERE tries > 0 GROUP BY 1;
UPDATE job SET bytes = max(bytes, (SELECT coalesce(sum(bytes), 0) FROM requests));

CREATE TRIGGER spend_credits AFTER UPDATE OF credits, credits_uncertain ON requests
WHEN new.credits != old.credits OR new.credits_uncertain != old.credits_uncertain BEGIN
    INSERT INTO spend
    VALUES (unixepoch(), new.credits - old.credits, new.credits_uncertain - old.credits_uncertain, 0)
    ON CONFLICT DO UPDATE SET credits = credits + excluded.credits,
        credits_uncertain = credits_uncertain + excluded.credits_uncertain;
END;

CREATE TRIGGER spend_bytes AFTER UPDATE OF bytes ON job BEGIN
    INSERT INTO spend VALUES (unixepoch(), 0, 0, new.bytes - old.bytes)
    ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
