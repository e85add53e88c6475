"""Which proxy a site's URL goes through."""

from requests.utils import select_proxy, should_bypass_proxies


def proxy_for(url: str, proxies: dict[str, str]) -> str | None:
    """Its scheme's proxy, or else the other scheme's, unless `no_proxy` exempts its host.

    A site picks the scheme of its redirects, and must not learn the user's own address by picking
    the one that has no proxy.
    """
    own = select_proxy(url, proxies)
    proxy = (proxies.get("https") or proxies.get("http")) if own is None else own
    if not proxy or should_bypass_proxies(url, proxies.get("no_proxy")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
