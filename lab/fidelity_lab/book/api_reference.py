"""The API reference, read from the source with `ast` so that building it never imports torch."""

import ast
import copy
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fidelity_lab.book.book import Chapter
from fidelity_lab.runs.keys import LIBRARY

PACKAGES = (
    *("settings", "errors", "metrics", "rewards", "world", "policy"),
    *("algorithms", "experiment", "sweeps", "reconcile", "analysis", "page"),
)
MAX_CHAPTER_LINKS = 4


def public_names() -> dict[str, list[str]]:
    """Each module that has an `__all__`, with the names in it."""
    found = {}
    for package in PACKAGES:
        inside = sorted(path.stem for path in (LIBRARY / package).glob("[a-z]*.py"))
        for module in (f"fidelity.{package}", *(f"fidelity.{package}.{x}" for x in inside)):
            if isinstance(listed := _definitions(module).get("__all__", [None])[0], ast.Assign):
                found[module] = ast.literal_eval(listed.value)
    return found


def api_reference(chapters: Sequence[Chapter]) -> str:
    """MyST for every public name, each pointing at the chapters that use it."""
    used = {
        chapter.docname: {
            word
            for cell in chapter.code_cells
            for word in re.findall(r"(\w+)[(\[.,)}:]", cell.source)
        }
        for chapter in chapters
    }
    parts = []
    for module, names in public_names().items():
        parts.append(f"{'#' * (module.count('.') + 1)} `{module}`\n\n{_doc(_parse(module))}")
        parts.append(f"```{{py:currentmodule}} {module}\n```")
        for name in names:
            using = [docname for docname, words in used.items() if name in words]
            links = " · ".join(f"{{doc}}`/{docname}`" for docname in using[:MAX_CHAPTER_LINKS])
            parts.append(_entry(name, *_find(name, module), links and f"Used in: {links}"))
    return "\n\n".join(parts)


@functools.cache
def _parse(module: str) -> ast.Module:
    place = Path(LIBRARY.parent, *module.split("."))
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    return ast.parse(path.read_text(encoding="utf-8"))


def _definitions(module: str) -> dict[str, tuple[ast.stmt, str]]:
    return dict(_documented(_parse(module).body))


def _documented(body: list[ast.stmt]) -> Iterator[tuple[str, tuple[ast.stmt, str]]]:
    """What a block defines, with its docstring. A value's is the string that follows it."""
    for node, after in itertools.zip_longest(body, body[1:]):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, (node, _doc(node))
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            yield ast.unparse(target), (node, _doc(ast.Module([after] if after else [], [])))


def _find(name: str, module: str) -> tuple[ast.stmt, str]:
    """A name's definition: in the module that exports it, or where that imports it from."""
    for node in ast.walk(_parse(module)):
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return _find(name, node.module or "")
    return _definitions(module)[name]


def _entry(name: str, node: ast.stmt, doc: str, used_in: str) -> str:
    if isinstance(node, ast.FunctionDef):
        return _directive("function", name + _signature(node), [doc, used_in])
    if isinstance(node, ast.ClassDef):
        init = next((x for x in node.body if getattr(x, "name", "") == "__init__"), None)
        arguments = _signature(init) if isinstance(init, ast.FunctionDef) else ""
        return _directive("class", name + arguments, [doc, used_in, *_members(node)], 4)
    return _directive("data", name, [doc, used_in])


def _members(node: ast.ClassDef) -> Iterator[str]:
    members = {name: found for name, found in _documented(node.body) if name[0] != "_"}
    fields = {name: doc for name, (x, doc) in members.items() if isinstance(x, ast.AnnAssign)}
    if node.name == "Settings":
        yield "{doc}`/book/manual/training` lists the fields."
    elif any(fields.values()):
        yield "\n".join(
            f"- `{k}`{doc and ': '}{' '.join(doc.split())}" for k, doc in fields.items()
        )
    elif fields:
        yield "Fields: " + ", ".join(f"`{name}`" for name in fields) + "."
    for name, (member, doc) in members.items():
        if isinstance(member, ast.FunctionDef):
            if "property" in " ".join(map(ast.unparse, member.decorator_list)):
                yield _directive("property", name, [doc])
            else:
                yield _directive("method", name + _signature(member), [doc])


def _signature(node: ast.FunctionDef) -> str:
    """Names and defaults. The types are in the source."""
    arguments = copy.deepcopy(node.args)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(arguments))})"


def _doc(node: ast.Module | ast.FunctionDef | ast.ClassDef) -> str:
    return ast.get_docstring(node) or ""


def _directive(kind: str, signature: str, body: list[str], ticks: int = 3) -> str:
    text = "\n\n".join(part for part in body if part)
    return f"{'`' * ticks}{{py:{kind}}} {signature}\n\n{text}\n{'`' * ticks}"
