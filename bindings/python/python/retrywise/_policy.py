"""The policy as the user gives it. The core reads and checks every value."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from decimal import Decimal
from functools import reduce
from typing import Any

from . import _core
from ._errors import PolicyError
from ._page_rules import PageRules

Duration = float | timedelta | str
_Layer = tuple[bytes, str, list[tuple[str | None, str, str]], PageRules]


class Policy:
    """A preset and the settings laid over it, named as in a policy file.

    >>> Policy("pay-per-success", max_credits=10_000, budget={"ratio": "20%"},
    ...        hosts={"fragile.example": {"retries": 0}})

    A duration is seconds, a `timedelta`, or text such as `"500ms"`. `None` lifts a limit.
    `schema="product"` and `fields={"title": "h1"}` fill each report's `fields`.
    `reject_if` has page checks of your own by name: each takes a `Page`, and says if it is bad.
    """

    def __init__(
        self,
        preset: str | None = None,
        *,
        hosts: Mapping[str, Mapping[str, object]] | None = None,
        reject_if: PageRules | None = None,
        **settings: object,
    ) -> None:
        rules = {} if reject_if is None else reject_if
        if not (isinstance(rules, Mapping) and all(map(callable, rules.values()))):
            raise PolicyError("reject_if takes functions by name, like {'empty': is_empty}")
        if preset is not None:
            settings["preset"] = preset
        tables: dict[str | None, Mapping[str, object]] = {None: settings}
        for host, table in (hosts or {}).items():
            if not isinstance(table, Mapping):
                raise PolicyError(f"the settings of {host} must be a dict, like {{'retries': 0}}")
            tables[host] = table
        flat = [(host, *pair) for host, table in tables.items() for pair in _flatten(table)]
        self.__setstate__([(b"", "", flat, {str(name): it for name, it in rules.items()})])

    @classmethod
    def from_toml(cls, text: str) -> Policy:
        """Reads the text of a policy file."""
        return cls._of([(text.encode(errors="replace"), os.getcwd(), [], {})])

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Policy:
        """Reads a policy file, the same one that `retrywise --policy` takes."""
        with open(path, "rb") as file:
            data = file.read(_core.MAX_POLICY_BYTES + 1)
        try:
            return cls._of([(data, os.path.dirname(os.path.abspath(path)), [], {})])
        except PolicyError as error:
            raise PolicyError(f"{path}: {error}") from None

    def over(self, lower: Policy) -> Policy:
        """Lays this policy over another: whatever this one sets wins."""
        return self._of(lower._layers + self._layers)

    def to_toml(self, provider: str = "zenrows") -> str:
        """Every value in force with this provider, as a policy file."""
        return self._native.to_toml(provider)

    def __repr__(self) -> str:
        parts = [f"from_toml({toml!r})" for toml, *_ in self._layers if toml]
        for host, key, value in (each for *_, flat, _ in self._layers for each in flat):
            parts.append(f"{host}:{key}={value}" if host else f"{key}={value}")
        parts += (f"reject_if={name}" for name in self._page_rules)
        return f"<Policy {' '.join(parts) or 'default'}>"

    # Frameworks copy their settings, and worker pools pickle their arguments.
    def __getstate__(self) -> list[_Layer]:
        return self._layers

    def __setstate__(self, layers: list[_Layer]) -> None:
        self._layers = layers
        self._page_rules = {name: it for *_, rules in layers for name, it in rules.items()}
        natives = (_core.Policy(toml, folder, flat) for toml, folder, flat, _ in layers)
        self._native = reduce(lambda lower, upper: upper.over(lower), natives)

    @classmethod
    def _of(cls, layers: list[_Layer]) -> Policy:
        policy = cls.__new__(cls)
        policy.__setstate__(layers)
        return policy


def as_policy(policy: Policy | str | None) -> Policy:
    """What a `policy=` argument means: a policy, a preset's name, or the default."""
    if policy is None or isinstance(policy, str):
        return Policy(policy)
    if not isinstance(policy, Policy):
        raise PolicyError("policy takes a Policy or a preset's name; see also Policy.from_file")
    return policy


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, Mapping) and key == "params":
            pairs = (f"{_quoted(name)} = {_quoted(param_text(it))}" for name, it in value.items())
            yield key, f"{{{', '.join(pairs)}}}"
        elif isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", as_text(value)


def as_text(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        # Neither 1e-05 nor 0.30000000000000004 is a duration that the core reads.
        return f"{Decimal(f'{value:.6f}').normalize():f}"
    if isinstance(value, list | tuple | set | frozenset | range):
        return f"[{', '.join(_quoted(as_text(item)) for item in value)}]"
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def param_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple) and not any(isinstance(it, dict) for it in value):
        return ",".join(map(param_text, value))
    if isinstance(value, dict | list | tuple):
        return json.dumps(value)
    return value.decode() if isinstance(value, bytes) else str(value)


def _quoted(text: str) -> str:
    """A TOML string. TOML has JSON's escapes, but no surrogate pairs, and no bare DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
