"""What every benchmark's Scrapy is told, so that it reaches only the stand-in API."""

LOOPBACK_ONLY = {
    "ROBOTSTXT_OBEY": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    # The cookie middleware would fetch the public suffix list.
    "COOKIES_ENABLED": False,
}
