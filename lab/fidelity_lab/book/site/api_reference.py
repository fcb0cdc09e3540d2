"""The API reference. griffe reads the source without running it, so torch is never imported."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import griffe

from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.markup import macros
from fidelity_lab.book.site.api_uses import names_used
from fidelity_lab.places import LIBRARY, WORKBENCH

# In the page's order. A module inside one of these is public too if it exports names.
SECTIONS = (
    *("fidelity.settings", "fidelity.errors", "fidelity.metrics", "fidelity.rewards"),
    *("fidelity.tasks", "fidelity.policy", "fidelity.algorithms", "fidelity.training"),
    *("fidelity.statistics", "fidelity_lab.runs", "fidelity_lab.traces", "fidelity_lab.ports"),
    *("fidelity_lab.book.page", "fidelity_lab.experiments.mystery"),
    *("fidelity_lab.experiments.published", "fidelity_lab.experiments.verdicts"),
)


def public_names() -> dict[str, list[str]]:
    """Each public module, with the names that it exports."""
    modules = (module for section in SECTIONS for module in _with_inner(_source()[section]))
    return {module.path: names for module in modules if (names := _exports(module))}


@functools.cache
def dotted_names() -> frozenset[str]:
    return frozenset(f"{path}.{name}" for path, names in public_names().items() for name in names)


def api_reference(chapters: Sequence[Chapter]) -> str:
    """MyST for every public name, each pointing at the chapters that use it."""
    public = dotted_names()
    used = {each.docname: names_used(each, public) for each in chapters}
    parts, api = [], macros("api.md")
    for path, names in public_names().items():
        parts.append(api.heading(_source()[path], 2 if path in SECTIONS else 3))
        for name in names:
            found = _definition(path, name)
            using = [docname for docname, words in used.items() if f"{path}.{name}" in words]
            parts.append(api.entry(name, found, _fields(found), using))
    return "\n".join(parts)


@functools.cache
def _source() -> griffe.ModulesCollection:
    folders = [LIBRARY.parent, WORKBENCH.parent]
    loader = griffe.GriffeLoader(
        search_paths=folders, allow_inspection=False, extensions=griffe.Extensions()
    )
    for package in (LIBRARY, WORKBENCH):
        loader.load(package.name, try_relative_path=False)
    return loader.modules_collection


def _with_inner(module: Any) -> Iterator[griffe.Module]:
    yield module
    for _, member in sorted(module.members.items()):
        if not member.is_alias and member.is_module:
            yield from _with_inner(member)


def _exports(module: griffe.Module) -> list[str]:
    """Its `__all__`, which lazy_loader makes from the `x as x` imports of an `__init__.pyi`."""
    if module.exports:
        return list(map(str, module.exports))
    if not module.is_init_module or "lazy_loader" not in module.imports:
        return []
    return sorted(x for x, place in module.imports.items() if place.startswith(f"{module.path}."))


def _definition(module: str, name: str) -> griffe.Object:
    """By the import, since a function may have the name of the submodule that defines it."""
    if place := _source()[module].imports.get(name):
        return _definition(*place.rsplit(".", 1))
    return _source()[module][name]


def _fields(found: Any) -> list[griffe.Attribute]:
    """The public attributes that a class's body annotates."""
    own = (x for x in found.members.values() if not x.is_alias and x.is_attribute)
    declared = (x for x in own if "class-attribute" in x.labels or x.value is None)
    return [x for x in declared if x.annotation and x.name[0] != "_" and "property" not in x.labels]
