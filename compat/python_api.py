"""The Python package's names and signatures, read from its source."""

import re
from collections.abc import Iterator

import griffe
from rig import ROOT

SOURCE = ROOT / "bindings/python/python"
MODULES = ("", ".requests", ".httpx", ".scrapy", ".crawlee")
# Scrapy's settings and stats, and the keys of a request's meta or user data.
SETTING = re.compile(r'"((?:RETRYWISE_|retrywise[_/])[\w/]+)')
SPECIAL = ("__init__", "__enter__", "__exit__", "__str__")
KINDS = {"variadic positional": "*args", "variadic keyword": "**kwargs"}


def facts(_released: set[str]) -> Iterator[str]:
    loader = griffe.GriffeLoader(search_paths=[SOURCE], allow_inspection=False)
    loader.load("retrywise")
    for name in MODULES:
        module = loader.modules_collection[f"retrywise{name}"]
        for export in map(str, module.exports):
            yield from describe(f"{module.path}.{export}", module[export])
    for file in SOURCE.rglob("*.py"):
        if (framework := file.parent.name) in ("scrapy", "crawlee"):
            yield from (f"{framework} knows {name}" for name in SETTING.findall(file.read_text()))


def describe(path: str, it: griffe.Object | griffe.Alias) -> Iterator[str]:
    it = it.final_target if isinstance(it, griffe.Alias) else it
    if isinstance(it, griffe.Class):
        yield f"{path} class"
        yield from (f"{path} extends {base}" for base in bases(it))
        for name, member in it.all_members.items():
            if not name.startswith("_") or name in SPECIAL:
                yield from describe(f"{path}.{name}", member)
    elif isinstance(it, griffe.Function):
        yield from signature(path, it)
    elif isinstance(it, griffe.Attribute):
        yield f"{path} attribute"
        if str(it.value).startswith("Literal["):
            yield from (f"{path} may be {word}" for word in re.findall(r"'(\w+)'", str(it.value)))


def bases(it: griffe.Class) -> Iterator[str]:
    for ancestor in (it, *it.mro()):
        for base in ancestor.bases:
            name = base if isinstance(base, str) else base.canonical_path
            name = name.split(".")[-1] if name.startswith("retrywise.") else name
            if not name.startswith(("_", "typing.")):
                yield name


def signature(path: str, it: griffe.Function) -> Iterator[str]:
    """A new parameter only adds facts, if it is optional and moves no other."""
    words = sorted(it.labels & {"async", "classmethod", "staticmethod"})
    yield " ".join([path, *words, "def"])
    parameters = [one for one in it.parameters if one.name not in ("self", "cls")]
    for position, parameter in enumerate(parameters):
        kind = parameter.kind.value if parameter.kind else ""
        if kind in KINDS:
            yield f"{path} takes {KINDS[kind]}"
        if kind.startswith("positional"):
            yield f"{path} takes {parameter.name} at {position}"
        if kind in ("positional or keyword", "keyword-only"):
            yield f"{path} takes {parameter.name}="
    required = [one.name for one in parameters if one.required]
    yield f"{path} needs {', '.join(required) or 'nothing'}"
