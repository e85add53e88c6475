"""The crates' documented items, by their public paths, from rustdoc's JSON."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from typing import Any

from rig import ROOT

CRATES = ("retrywise", "retrywise_core")
AS_JSON = "-Z unstable-options --output-format json"
# Compiler-made, and not for a program to name.
UNNAMEABLE = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}

Json = dict[str, Any]


def facts(released: set[str]) -> Iterator[str]:
    packages = [f"--package={name.replace('_', '-')}" for name in CRATES]
    command = ["cargo", "doc", "--quiet", "--locked", "--no-deps", "--all-features", *packages]
    env = os.environ | {"RUSTDOC": str(ROOT / "compat/rustdoc"), "RUSTDOCFLAGS": AS_JSON}
    files = [ROOT / f"target/doc/{name}.json" for name in CRATES]
    subprocess.run(command, cwd=ROOT, env=env, check=True)
    return Api({file.stem: json.loads(file.read_text()) for file in files}, released).facts()


def kind_of(tagged: Json | str) -> tuple[str, Any]:
    return (tagged, None) if isinstance(tagged, str) else next(iter(tagged.items()))


def listed(items: Iterable[str], opening: str = "<", closing: str = ">") -> str:
    text = ", ".join(items)
    return opening + text + closing if text else ""


class Api:
    """Knows each item by where it is defined, and shows it by one of its public paths."""

    def __init__(self, docs: dict[str, Json], released: set[str]) -> None:
        self.crates = {name: Crate(doc, self) for name, doc in docs.items()}
        self.exports = [
            export
            for name, crate in self.crates.items()
            for export in crate.exports(name, crate.doc["root"])
        ]
        # A renamed item is still shown by its released name, for as long as that is an alias.
        known = {fact.split()[0] for fact in released}
        self.names: dict[str, str] = {}
        for path, origin in sorted(self.exports, key=lambda it: (it[0] not in known, it[0])):
            self.names.setdefault(origin, path)

    def facts(self) -> Iterator[str]:
        for path, origin in self.exports:
            crate = self.crates.get(origin.split("::")[0])
            if crate and self.names[origin] == path:
                yield from crate.describe(path, crate.defined[origin])
            else:
                yield f"{path} = {self.name(origin)}"

    def name(self, origin: str) -> str:
        crate, last = origin.split("::")[0], origin.split("::")[-1]
        if crate in self.crates:
            return self.names.get(origin, last)
        return last if crate in ("core", "alloc", "std", last) else f"{crate}::{last}"


class Crate:
    def __init__(self, doc: Json, api: Api) -> None:
        self.doc, self.api = doc, api
        self.defined = {
            self.origin(id): item for id, item in doc["index"].items() if id in doc["paths"]
        }

    def item(self, id: int | str) -> Json:
        return dict(self.doc["index"].get(str(id), {"inner": "external"}))

    def origin(self, id: int | str) -> str:
        """Where it is defined, seen through any plain type alias."""
        kind, inner = kind_of(self.item(id)["inner"])
        target = inner["type"].get("resolved_path") if kind == "type_alias" else None
        if target and not target["args"]:
            return self.origin(target["id"])
        return "::".join(self.doc["paths"].get(str(id), {"path": ["hidden"]})["path"])

    def exports(self, path: str, module: int) -> Iterator[tuple[str, str]]:
        for id in self.item(module)["inner"]["module"]["items"]:
            name, use = self.item(id)["name"], self.item(id)["inner"].get("use")
            if use and use["is_glob"]:
                yield from self.exports(path, use["id"])
                continue
            name, id = (use["name"], use["id"]) if use else (name, id)
            if kind_of(self.item(id)["inner"])[0] == "module":
                yield from self.exports(f"{path}::{name}", id)
            else:
                yield f"{path}::{name}", self.origin(id)

    def describe(self, path: str, item: Json) -> Iterator[str]:
        kind, it = kind_of(item["inner"])
        match kind:
            case "function":
                yield from self.function(path, it)
            case "constant" | "assoc_const" | "static" | "type_alias":
                yield f"{path} {kind.removeprefix('assoc_')} {self.type(it['type'])}"
            case "struct" | "enum":
                yield f"{path} {kind}{self.generics(it['generics'])}"
                yield from self.members(path, item)
                for id in it["impls"]:
                    yield from self.impl(path, self.item(id)["inner"]["impl"])
            case "variant":
                yield f"{path} {kind_of(it['kind'])[0]} variant"
                yield from self.members(path, item)
            case "struct_field":
                yield f"{path} field {self.type(it)}"
            case "trait":
                yield f"{path} trait{self.generics(it['generics'])}"
                for member in map(self.item, it["items"]):
                    yield from self.describe(f"{path}::{member['name']}", member)
            case _:
                yield f"{path} {kind}"

    def members(self, path: str, item: Json) -> Iterator[str]:
        """Where a program may match or build it whole, an addition is a break too."""
        it = kind_of(item["inner"])[1]
        shape = kind_of(it["kind"])[1] if "kind" in it else it
        if isinstance(shape, dict):
            ids = shape["fields" if "fields" in shape else "variants"]
            hides = shape.get("has_stripped_fields", shape.get("has_stripped_variants"))
        else:
            ids, hides = shape or [], None in (shape or [])
        members = [self.item(id) for id in ids if id is not None]
        if members and not hides and "non_exhaustive" not in item["attrs"]:
            yield f"{path} has exactly {', '.join(sorted(it['name'] for it in members))}"
        for member in members:
            yield from self.describe(f"{path}::{member['name']}", member)

    def impl(self, path: str, it: Json) -> Iterator[str]:
        target = self.type(it["for"])
        scope = "" if target == path else f" for {target}"
        members = list(map(self.item, it["items"]))
        if it["trait"] is None:
            for member in members:
                facts = self.describe(f"{path}::{member['name']}", member)
                yield from (fact + scope for fact in facts)
        elif not (it["blanket_impl"] or it["is_negative"] or it["trait"]["path"] in UNNAMEABLE):
            types = (
                f"{member['name']} = {self.type(member['inner']['assoc_type']['type'])}"
                for member in members
                if "assoc_type" in member["inner"]
            )
            head = f"impl{self.generics(it['generics'])} {self.path(it['trait'])}"
            yield f"{path} {head}{scope}{listed(types, ' with ', '')}"

    def function(self, path: str, it: Json) -> Iterator[str]:
        inputs = (
            self.type(type).replace("Self", "self") if name == "self" else self.type(type)
            for name, type in it["sig"]["inputs"]
        )
        words = "".join(f"{word} " for word in ("async", "unsafe") if it["header"][f"is_{word}"])
        signature = self.call(inputs, it["sig"]["output"])
        yield f"{path} {words}fn{self.generics(it['generics'])}{signature}"
        if it["header"]["is_const"]:
            yield f"{path} is const"

    def call(self, inputs: Iterable[str], output: Json | None) -> str:
        return f"({', '.join(inputs)})" + (f" -> {self.type(output)}" if output else "")

    def generics(self, generics: Json) -> str:
        """Bounds read alike, whether they were written in place or after `where`."""
        bounds: dict[str, list[Json]] = {}
        for param in generics["params"]:
            type = param["kind"].get("type", {})
            if not type.get("is_synthetic"):
                bounds[param["name"]] = list(type.get("bounds", []))
        for predicate in generics["where_predicates"]:
            if bound := predicate.get("bound_predicate"):
                bounds.setdefault(self.type(bound["type"]), []).extend(bound["bounds"])
        return listed(f"{name}: {self.bounds(it)}" if it else name for name, it in bounds.items())

    def bounds(self, bounds: list[Json]) -> str:
        def show(kind: str, it: Any) -> str:
            if kind != "trait_bound":
                return str(it)
            return ("?" if it["modifier"] == "maybe" else "") + self.path(it["trait"])

        return " + ".join(sorted(show(*kind_of(bound)) for bound in bounds))

    def path(self, path: Json) -> str:
        name = self.api.name(self.origin(path["id"]))
        match kind_of(path["args"] or "none"):
            case "parenthesized", it:
                return name + self.call(map(self.type, it["inputs"]), it["output"])
            case "angle_bracketed", it:
                args = [self.type(arg) for arg in it["args"]]
                ties = [f"{tie['name']} = {self.type(tie['binding'])}" for tie in it["constraints"]]
                return name + listed(args + ties)
        return name

    def type(self, type: Json) -> str:
        kind, it = kind_of(type)
        match kind:
            case "primitive" | "generic" | "lifetime":
                return str(it)
            case "type" | "equality":
                return self.type(it)
            case "resolved_path":
                return self.path(it)
            case "borrowed_ref":
                lifetime = f"{it['lifetime']} " if it["lifetime"] else ""
                return f"&{lifetime}{'mut ' * it['is_mutable']}{self.type(it['type'])}"
            case "tuple":
                return self.call(map(self.type, it), None)
            case "slice":
                return f"[{self.type(it)}]"
            case "array":
                return f"[{self.type(it['type'])}; {it['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(it)}"
            case "dyn_trait":
                return "dyn " + " + ".join(sorted(self.path(one["trait"]) for one in it["traits"]))
            case "qualified_path":
                return f"{self.type(it['self_type'])}::{it['name']}"
        # No release has had such a type, so any text will do until one does.
        return f"<{kind}>"
