-- Fills the tables of format 3 from those of format 2, which have been renamed old_*.

INSERT INTO routes (account, name, per_1000, per_gb)
WITH names AS (
    SELECT account, route FROM charges UNION SELECT account, '' FROM prices UNION SELECT '', ''
    UNION SELECT options ->> 'provider', '' FROM old_job WHERE options IS NOT NULL
)
SELECT names.account, route,
    iif(prices.account IS NULL,
        (SELECT per_1000 FROM prices ORDER BY CAST(per_1000 AS REAL) DESC), per_1000),
    iif(prices.account IS NULL,
        (SELECT per_gb FROM prices ORDER BY CAST(per_gb AS REAL) DESC), per_gb)
FROM names LEFT JOIN prices USING (account);

-- Every body on disk. A role of 0 is the page before a refresh that was cut off, 1 the request's own
-- page or kept body, and 2 the bad page of a refresh that failed.
CREATE TEMP TABLE bodies AS
WITH found AS (
    SELECT request, 0 AS role, 0 AS is_unsynced, account, route, cached, page_credits, page_bytes,
        fetched, status, NULL AS code, 0 AS is_unusable, NULL AS changed, fell_back, file, checksum,
        size, content_type, final_url, etag, last_modified
    FROM previous
    UNION ALL
    SELECT id, 1, state = 'written' OR new.file LIKE 'pages/.new/%', new.account, new.route,
        new.cached, new.page_credits, new.page_bytes, new.fetched,
        iif(new.status = 304 AND old.file IS NOT NULL, old.status, new.status), NULL, 0,
        iif(old.file IS NULL, changed, new.status IS NOT 304 AND new.checksum IS NOT old.checksum),
        new.fell_back,
        CASE WHEN old.file IS NULL THEN new.file
             WHEN new.status = 304 THEN old.file
             ELSE substr(old.file, 1, instr(old.file, '.'))
                 || substr(new.file, 12 + instr(substr(new.file, 12), '.')) END,
        iif(new.status = 304, coalesce(old.checksum, new.checksum), new.checksum),
        iif(new.status = 304, coalesce(old.size, new.size), new.size),
        iif(new.status = 304, old.content_type, new.content_type), new.final_url,
        iif(new.status = 304, old.etag, new.etag),
        iif(new.status = 304, old.last_modified, new.last_modified)
    FROM old_requests AS new LEFT JOIN previous AS old ON old.request = id
    WHERE new.file IS NOT NULL
    UNION ALL
    SELECT id, 1, 0, account, route, cached, page_credits, page_bytes, fetched,
        iif(status BETWEEN 200 AND 299, status, 200), coalesce(code, 'bad_page'),
        checksum IS NULL OR code IS 'undecodable', NULL, fell_back, kept_file, checksum, size,
        content_type, final_url, NULL, NULL
    FROM old_requests WHERE file IS NULL AND kept_file IS NOT NULL
    UNION ALL
    SELECT id, 2, 0, account, route, 0, 0, 0, ended, 200,
        coalesce(refresh_failure ->> 'code', 'bad_page'), kept_checksum IS NULL, NULL, 0, kept_file,
        kept_checksum, NULL, content_type, NULL, NULL, NULL
    FROM old_requests WHERE file IS NOT NULL AND kept_file IS NOT NULL
)
SELECT row_number() OVER (ORDER BY is_unsynced, request, role) AS id, * FROM found;
CREATE INDEX temp.bodies_by_request ON bodies (request);

-- Format 2 had one sum for each request and route. It is cut into the pages that refreshes
-- replaced, the tries of the bodies on disk, and the rest.
CREATE TEMP TABLE parts AS
WITH wanted AS (
    SELECT request, account, route, -1 AS place, NULL AS body, 1 AS is_a_page, past_pages AS count,
        past_credits AS credits, past_bytes AS bytes
    FROM charges
    UNION ALL
    SELECT request, account, route, role, id, code IS NULL, 1, page_credits, page_bytes
    FROM bodies WHERE NOT cached AND role < 2
    UNION ALL
    SELECT request, account, route, 2, NULL, 0, tries, credits + credits_uncertain, bytes FROM charges
), running AS (
    SELECT wanted.*, bought, charges.tries AS all_count, charges.credits AS all_certain,
        charges.credits + charges.credits_uncertain AS all_credits, charges.bytes AS all_bytes,
        sum(count) OVER so_far AS to_count, sum(wanted.credits) OVER so_far AS to_credits,
        sum(wanted.bytes) OVER so_far AS to_bytes
    FROM wanted JOIN charges USING (request, account, route)
    WINDOW so_far AS (PARTITION BY request, account, route ORDER BY place ROWS UNBOUNDED PRECEDING)
)
SELECT request, account, route, place, body, is_a_page, bought,
    min(to_count, all_count) - min(to_count - count, all_count) AS count,
    min(to_credits, all_certain) - min(to_credits - credits, all_certain) AS certain,
    min(to_credits, all_credits) - min(to_credits - credits, all_credits) AS credits,
    min(to_bytes, all_bytes) - min(to_bytes - bytes, all_bytes) AS bytes
FROM running;
DELETE FROM parts WHERE count + credits + bytes = 0;

-- It knew when each account had spent, but not on what. The parts are laid along that timeline,
-- sums first and then single tries as they ended, so that a cap's period still holds its own share.
CREATE TEMP TABLE timeline AS
SELECT account, second, sum(credits + credits_uncertain) OVER so_far AS credits,
    sum(bytes) OVER so_far AS bytes
FROM spend WINDOW so_far AS (PARTITION BY account ORDER BY second);
CREATE INDEX temp.timeline_by_credits ON timeline (account, credits, second);
CREATE INDEX temp.timeline_by_bytes ON timeline (account, bytes, second);

CREATE TEMP TABLE laid AS
SELECT row_number() OVER (ORDER BY is_single, ended, request, place) AS id, parts.*, lane, is_sitemap,
    ended, sum(parts.credits) OVER so_far AS to_credits, sum(parts.bytes) OVER so_far AS to_bytes
FROM (SELECT *, place >= 0 AND count <= 1 AS is_single FROM parts) AS parts
    JOIN old_requests ON old_requests.id = request
WINDOW so_far AS (
    PARTITION BY parts.account ORDER BY is_single, ended, request, place ROWS UNBOUNDED PRECEDING
);
CREATE INDEX temp.laid_by_body ON laid (body);

INSERT INTO tries
SELECT laid.id, request, lane, routes.id,
    coalesce(iif(is_single AND NOT is_a_page, bought, NULL), 1000 * iif(laid.credits > 0,
        (SELECT second FROM timeline WHERE account = laid.account AND credits >= to_credits
         ORDER BY credits, second),
        (SELECT second FROM timeline WHERE account = laid.account AND bytes >= to_bytes
         ORDER BY bytes, second)), ended, 0),
    CASE WHEN is_a_page THEN iif(is_sitemap, 'sitemap', 'page')
         WHEN body IS NULL THEN 'failure' ELSE 'bad_page' END,
    bought IS NOT NULL AND NOT is_a_page, count, certain, laid.credits - certain, bytes
FROM laid JOIN routes ON (routes.account, name) = (laid.account, route) ORDER BY laid.id;

INSERT INTO tries (route, at, verdict, count, bytes)
SELECT (SELECT id FROM routes WHERE (account, name) = ('', '')),
    1000 * (SELECT max(second) FROM spend), 'failure', 0, unowned
FROM (SELECT bytes - (SELECT coalesce(sum(bytes), 0) FROM tries) AS unowned FROM old_job)
WHERE unowned > 0;

-- A claim that a crash left open named no route, and so counts at the dearest.
INSERT INTO tries (request, lane, route, at, credits_uncertain)
SELECT old_requests.id, lane, (SELECT id FROM routes WHERE (account, name) = ('', '')),
    1000 * unixepoch(), max(most, dearest_route)
FROM old_job, old_requests JOIN lanes ON lanes.id = lane WHERE state = 'claimed' AND NOT offline;

INSERT INTO pages
SELECT bodies.id, bodies.request, laid.id,
    iif(cached, NULL, coalesce(routes.id, (SELECT id FROM routes WHERE (account, name) = ('', '')))),
    coalesce(fetched, 0), status, code, is_unusable, NULL, fell_back, file, checksum, size,
    content_type, final_url, etag, last_modified, NULL, NULL, NULL
FROM bodies LEFT JOIN laid ON body = bodies.id
    LEFT JOIN routes ON (routes.account, name) = (bodies.account, bodies.route)
ORDER BY bodies.id;

INSERT INTO requests
SELECT old.id, identity, lane, input, line, url, fields, is_sitemap, 1,
    CASE WHEN state = 'written' THEN 'done'
         WHEN state IN ('pending', 'held', 'claimed') THEN iif(page IS NULL, 'pending', 'done')
         WHEN is_stale THEN refresh_failure ->> 'state' ELSE state END,
    iif(is_stale, refresh_failure ->> 'reason', reason),
    iif(is_stale, refresh_failure ->> 'status', status),
    iif(is_stale, refresh_failure ->> 'code', code),
    coalesce(routes.id,
        (SELECT id FROM routes WHERE (account, name) = ('', '') AND state = 'claimed')),
    maybe_bought, ended, page,
    (SELECT changed FROM bodies WHERE request = old.id AND bodies.id = page), 0,
    NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL
FROM (
    SELECT *,
        state = 'done' AND refresh_failure IS NOT NULL AND file NOT LIKE 'pages/.new/%' AS is_stale,
        (SELECT max(id) FROM bodies WHERE request = old_requests.id AND code IS NULL) AS page
    FROM old_requests
) AS old LEFT JOIN routes ON (routes.account, name) = (old.account, old.route)
ORDER BY old.id;

-- Format 2 knew only of a page's last refresh. The times of the earlier ones are those of their tries.
INSERT INTO changes (request, page, at, kind)
SELECT request, iif(changed IS NULL, id, NULL), iif(changed IS NULL, fetched, min(fetched, coalesce(
    (SELECT min(at) FROM tries WHERE request = first.request AND verdict = 'page'), fetched))), 'new'
FROM (
    SELECT request, min(bodies.id) AS id, changed, coalesce(fetched, 0) AS fetched
    FROM bodies WHERE code IS NULL AND request IN (SELECT id FROM requests WHERE NOT is_sitemap)
    GROUP BY request
) AS first;

INSERT INTO changes (request, page, since, at, kind)
SELECT request, page, coalesce(
        (SELECT max(at) FROM pages AS old WHERE request = new.request AND id < page AND code IS NULL),
        (SELECT at FROM changes WHERE request = new.request)),
    at, 'changed'
FROM requests JOIN pages AS new ON new.id = page WHERE changed AND NOT is_sitemap ORDER BY page;

INSERT INTO stranded
SELECT (SELECT max(id) FROM bodies WHERE request = old_stranded.request AND role = 1) AS page, body
FROM old_stranded WHERE page IS NOT NULL;

INSERT INTO job (options, command, address, is_sandbox, missing_ok, checks, has_checks, claims, synced, told)
SELECT options, command, address, iif(address = '' AND EXISTS (SELECT 1 FROM pages), 0, NULL),
    missing_ok, checks, coalesce(command GLOB '* --expect-*' OR command GLOB '* --reject-text*', 0),
    claims - (SELECT coalesce(max(id), 0) FROM tries),
    (SELECT count(*) FROM bodies WHERE NOT is_unsynced),
    (SELECT coalesce(max(changes.id), 0) FROM changes JOIN bodies ON bodies.id = page
     WHERE NOT is_unsynced)
FROM old_job;

-- It did not tell one run from another.
UPDATE job SET night_try = (SELECT coalesce(max(id), 0) FROM tries),
    night_change = (SELECT coalesce(max(id), 0) FROM changes);

DROP TABLE bodies;
DROP TABLE parts;
DROP TABLE timeline;
DROP TABLE laid;
DROP TABLE old_job;
DROP TABLE old_requests;
DROP TABLE old_stranded;
DROP TABLE charges;
DROP TABLE previous;
DROP TABLE prices;
DROP TABLE spend;
