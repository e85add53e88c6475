-- From format 1 to format 2, in which a large body has a file of its own.

ALTER TABLE pages ADD COLUMN file INTEGER;                      -- its number; `body` is then empty
ALTER TABLE totals ADD COLUMN files INTEGER NOT NULL DEFAULT 0; -- the last number given out
