"""A chapter's own functions, for tests of them."""

import ast
import functools
from types import ModuleType

from fidelity_lab.book.chapters import Book, has_tag
from support import ROOT


@functools.cache
def definitions(name):
    """A module of the chapter's imports, and of its cells that are tagged `definitions`."""
    module = ModuleType(name)
    for cell in Book(ROOT).chapter(name).code_cells:
        tree = ast.parse(cell.source)
        if not has_tag(cell, "definitions"):
            tree.body = [x for x in tree.body if isinstance(x, ast.Import | ast.ImportFrom)]
        exec(compile(tree, name, "exec"), vars(module))
    return module
