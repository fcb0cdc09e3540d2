"""Which of the public names a chapter's code uses, by following its imports."""

import ast
from collections.abc import Collection

from fidelity_lab.book.chapters import Chapter, statements


def names_used(chapter: Chapter, public: Collection[str]) -> list[str]:
    """Each by its dotted name, as `public` spells it."""
    trees = (tree for cell in chapter.code_cells for tree in statements(cell.source))
    nodes = [node for tree in trees for node in ast.walk(tree)]
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    found = set(imported.values())
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(module), name) if module in imported:
                found.add(f"{imported[module]}.{name}")
    return sorted(found.intersection(public))
