-- What is derived from the tables. These are made for each connection, and are no part of the format.

-- Each request as its user sees it. `shown` is its state there, and `counted` where the totals put
-- it. The codes are `Verdict::MISSING_CODES`, and the statuses those of `Robots::after_a_refusal`.
CREATE TEMP VIEW listing AS
SELECT *,
    CASE WHEN shown = 'done' THEN iif(is_sitemap, 'sitemap', 'done')
         WHEN is_robots AND (NOT is_listed OR state = 'rejected' AND status IN (401, 403, 404, 410))
             THEN 'sitemap'
         WHEN is_listed THEN shown ELSE 'unlisted' END AS counted,
    is_missing AND (SELECT missing_ok FROM job) AS is_excused,
    -- Of a missing page, the body to show is its last good one.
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

-- The pages that have links, and that lack either what is expected or every field. Such a page is a
-- list, unless it has the look of the site's other pages. Its `place` is its URL's folder, or all of
-- the path if there is a query.
CREATE TEMP VIEW list_like AS
WITH page_kinds AS (
    SELECT requests.id, url, parent, is_spared, urls IS NOT NULL AS has_links,
        fields IS NOT NULL AS has_fields,
        fields IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM json_each(fields) WHERE coalesce(value, '') NOT IN ('', '[]')
        ) AS is_blank,
        iif(instr(url, '?'), substr(url, 1, instr(url, '?')),
            rtrim(rtrim(url, '/'), replace(url, '/', ''))) AS place
    FROM links CROSS JOIN requests ON requests.id = links.request CROSS JOIN pages ON pages.id = page
), with_neighbours AS (
    SELECT *, max(NOT (is_spared OR is_blank)) OVER (PARTITION BY place) AS is_beside_rows,
        max(NOT (is_spared OR is_blank)) OVER (PARTITION BY place, parent) AS is_listed_with_rows
    FROM page_kinds
)
SELECT * FROM with_neighbours WHERE has_links AND (is_spared OR is_blank);

-- The requests that are only a way to the table's rows: lists, and links that redirect to another
-- row. A page that has values needs less to stay in the table than one that has none.
CREATE TEMP VIEW byways AS
SELECT id FROM list_like WHERE has_fields AND NOT iif(is_blank, is_listed_with_rows, is_beside_rows)
UNION ALL
SELECT requests.id FROM requests CROSS JOIN pages ON pages.id = page
WHERE parent IS NOT NULL AND final_url != url AND final_url IN (
    SELECT url FROM requests CROSS JOIN pages ON pages.id = page WHERE coalesce(final_url, url) = url
);
