/** The proxy of a wrapped `fetch`, so that the cache keeps one proxy's pages from another's. */

const GLOBAL_DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const DIRECT_DISPATCHERS = ["Agent", "Pool", "Client"];

/** The options with which undici, node-fetch and Bun take a proxy. */
interface ProxyOptions {
  dispatcher?: object;
  agent?: unknown;
  proxy?: unknown;
}

/** The proxy's URL and login. It is null if there is none, and undefined if there is no telling. */
export function proxyOf({ dispatcher, agent, proxy }: ProxyOptions): string | null | undefined {
  if (agent || proxy) return undefined;
  const chosen: object | undefined = dispatcher ?? Reflect.get(globalThis, GLOBAL_DISPATCHER);
  if (!chosen || DIRECT_DISPATCHERS.includes(chosen.constructor?.name)) return null;
  // Undici's ProxyAgent has no getters for these.
  const options = field(chosen, "proxy agent options") as { uri?: string } | undefined;
  const login = field(chosen, "proxy headers");
  return options?.uri && login ? `${options.uri}#${JSON.stringify(login)}` : undefined;
}

function field(owner: object, description: string): unknown {
  const symbols = Object.getOwnPropertySymbols(owner);
  const symbol = symbols.find((candidate) => candidate.description === description);
  return symbol && Reflect.get(owner, symbol);
}
