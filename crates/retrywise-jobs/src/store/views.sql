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
