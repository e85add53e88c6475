/** The user's own page checks. */

/** Says whether a page is bad. It gets a `Response` of its own, so it may read the body. */
export type PageCheck = (page: Response) => boolean | Promise<boolean>;

/** Checks by name. The name of the first to reject a page is that try's `code`. */
export type PageChecks = Readonly<Record<string, PageCheck>>;

/** The check that rejected the page, or the one that threw and so left it unjudged. */
export interface Finding {
  rejectedBy?: string;
  thrown?: { by: string; cause: unknown };
}

export function checksOf(given: PageChecks | undefined): [string, PageCheck][] {
  const checks = Object.entries(given ?? {});
  if (typeof (given ?? {}) !== "object" || checks.some(([, it]) => typeof it !== "function")) {
    throw new TypeError("option rejectIf takes functions by name, like { empty: (page) => ... }");
  }
  return checks;
}

export async function examine(
  checks: [string, PageCheck][],
  page: () => Response,
): Promise<Finding> {
  for (const [name, isBad] of checks) {
    try {
      if (await isBad(page())) return { rejectedBy: name };
    } catch (cause) {
      // Not a rejection: a bug in a check must not buy a dearer route.
      return { thrown: { by: name, cause } };
    }
  }
  return {};
}
