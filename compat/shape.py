"""The fields of JSON documents."""

import json
import re
from collections.abc import Iterator

TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def fields(subject: str, value: object, path: str = "") -> Iterator[str]:
    """Each value's path and type. A null says only that its field is there."""
    if isinstance(value, dict):
        for name, field in value.items():
            yield from fields(subject, field, f"{path}.{name}")
    elif isinstance(value, list) and value:
        for item in value:
            yield from fields(subject, item, f"{path}[]")
    elif isinstance(value, list):
        yield f"{subject} {path}[]"
    else:
        yield f"{subject} {path} {TYPES.get(type(value), '')}".strip()


def fields_of_lines(subject: str, text: str) -> Iterator[str]:
    for line in text.splitlines():
        yield from fields(subject, json.loads(line))


def implied(facts: set[str]) -> set[str]:
    """That a field is there, for each that has a type, items or fields of its own."""
    paths = (fact for fact in facts if " ." in fact)
    return {fact[: cut.start()] for fact in paths for cut in re.finditer(r"(?<=\S)[ .\[]", fact)}
