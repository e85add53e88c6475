"""The `retrywise` command, which is in the same native module as the library."""

import os
import signal
import sys
from typing import NoReturn

from . import _core


def main() -> NoReturn:
    # Python's handler would only note a Ctrl-C, for code that never runs again.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    os._exit(_core.command(sys.argv[1:]))


if __name__ == "__main__":
    main()
