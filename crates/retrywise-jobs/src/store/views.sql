-- What is derived from the tables. These are made for each connection, and are no part of the format.

-- Each request as its user sees it. `shown` is the state that the user sees, and `counted` is the
-- total that it counts towards. The codes are `Verdict::MISSING_CODES`, and the statuses are those
-- of `Robots::after_a_refusal`.
CREATE TEMP VIEW listing AS
SELECT *,
    CASE WHEN shown = 'done' THEN iif(is_sitemap, 'sitemap', 'done')
         WHEN is_robots AND (NOT is_listed OR state = 'rejected' AND status IN (401, 403, 404, 410))
             THEN 'sitemap'
         WHEN is_listed THEN shown ELSE 'unlisted' END AS counted,
    is_missing AND (SELECT missing_ok FROM job) AS is_excused,
    -- For a missing page, the body to show is its last good copy.
    iif(state = 'done', NULL, (
        SELECT coalesce(max(pages.id) FILTER (WHERE is_missing AND pages.code IS NULL), max(pages.id))
        FROM pages WHERE request = shown_requests.id AND file IS NOT NULL
            AND pages.id > coalesce(page, 0) AND pages.id NOT IN (SELECT page FROM stranded)
    )) AS kept
FROM (
    SELECT *,
        CASE WHEN page IS NULL THEN state
             WHEN page > (SELECT synced FROM job) OR page IN (SELECT page FROM stranded) THEN 'pending'
             ELSE 'done' END AS shown,
        state = 'rejected' AND reason IS 'permanent' AND NOT is_sitemap
            AND (coalesce(status, 0) IN (404, 410) OR coalesce(code, '')
                IN ('missing_text', 'missing_selector', 'redirected_home')) AS is_missing
    FROM requests
) AS shown_requests;

-- The tries that have ended, with their prices. `spent` counts credits that are certain or not.
CREATE TEMP VIEW bill AS
SELECT tries.*, account, name, per_1000, per_gb, credits + credits_uncertain AS spent,
    verdict IN ('page', 'sitemap') AS is_fruitful
FROM tries JOIN routes ON routes.id = route WHERE verdict IS NOT NULL;

-- Each request's role in a job that follows links. A page is a row of the table if it has a field
-- value, and passed its checks without being excused for having links. The pages that one selector
-- finds on a host are assumed to be of one kind.
CREATE TEMP VIEW page_roles AS
WITH each_page AS NOT MATERIALIZED (
    SELECT requests.id, url, lane, coalesce(found_by, '') AS found_by,
        is_spared IS TRUE AS is_spared, urls IS NOT NULL AS has_links,
        page IS NOT NULL AND is_spared IS NOT TRUE AND (fields IS NULL OR EXISTS (
            SELECT 1 FROM json_each(fields) WHERE coalesce(value, '') NOT IN ('', '[]')
        )) AS is_a_row
    FROM (SELECT 1 FROM links LIMIT 1) CROSS JOIN requests
        LEFT JOIN pages ON pages.id = page LEFT JOIN links ON links.request = pages.request
    WHERE NOT is_sitemap
), kinds AS MATERIALIZED (
    SELECT lane, found_by, max(is_a_row) AS is_among_rows, max(has_links) AS is_among_links,
        max(max(is_a_row)) OVER (PARTITION BY lane) AS has_rows_on_its_host
    FROM each_page GROUP BY lane, found_by
)
SELECT * FROM each_page CROSS JOIN kinds USING (lane, found_by);

-- The listing pages, which only lead to a host's rows. A page named by the input counts only if it
-- has links.
CREATE TEMP VIEW lists AS
SELECT id FROM page_roles
WHERE has_rows_on_its_host AND is_among_links AND NOT is_among_rows AND (has_links OR found_by != '');

-- The links that redirect to another of the job's pages.
CREATE TEMP VIEW detours AS
SELECT requests.id FROM requests CROSS JOIN pages ON pages.id = page
WHERE parent IS NOT NULL AND final_url != url AND final_url IN (
    SELECT url FROM requests CROSS JOIN pages ON pages.id = page WHERE coalesce(final_url, url) = url
);
