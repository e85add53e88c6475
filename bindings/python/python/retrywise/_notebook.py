"""A job's progress bar in a notebook."""

import sys
from html import escape
from typing import Any


class ProgressBar:
    """Shows nothing anywhere else."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, ended: int, total: int, line: str) -> None:
        ipython: Any = sys.modules.get("IPython")
        if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
            return
        bar = f'<progress value="{ended}" max="{max(total, 1)}"></progress> {escape(line)}'
        shown = {"text/html": bar, "text/plain": line}
        if self._handle:
            self._handle.update(shown, raw=True)
        else:
            self._handle = ipython.display.display(shown, raw=True, display_id=True)
