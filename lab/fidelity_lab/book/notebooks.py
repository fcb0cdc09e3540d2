"""Chapters as notebooks that stand alone, with their solutions or with checks in their place."""

import copy
import re

import nbformat
from nbformat import NotebookNode

from fidelity_lab.book.book import has_tag
from fidelity_lab.book.execution import Executed, cell_records

_DIRECTIVE = re.compile(r"^(`{3,})\{([\w-]+)\} *(.*)\n((?:.*\n)*?)\1$", re.MULTILINE)
_START, _END = "```{solution-start}", "```{solution-end}\n```"


def plain_markdown(myst: str) -> str:
    """MyST as JupyterLab can show it: directives become headings, and links their text."""

    def directive(match: re.Match[str]) -> str:
        name, title = match[2], match[3]
        body = re.sub(r"\A(:[\w-]+:.*\n)+", "", match[4]).strip()
        heading = {
            "exercise": f"### Exercise{': ' if title else ''}{title}",
            "solution-start": "**Solution**",
            "solution-end": "",
        }.get(name, f"**{title or name.capitalize()}**")
        return f"{heading}\n\n{plain_markdown(body)}".strip()

    text = _DIRECTIVE.sub(directive, myst)
    text = re.sub(r"^\([\w-]+\)=\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"\$\$ *\(([\w-]+)\)", r"$$ *(\1)*", text)
    text = re.sub(r"\{eq\}`([^`]+)`", r"*(\1)*", text)
    return re.sub(r"\{(?:doc|ref|term)\}`([^`<]+?)(?:\s*<[^`]*>)?`", r"\1", text)


def reader_notebook(executed: Executed) -> str:
    """The chapter as it was run, outputs included."""
    return _finish(_standalone(executed))


def student_notebook(executed: Executed) -> str:
    """The chapter with each solution replaced by a place to answer, and a check of it."""
    notebook = _standalone(executed)
    cells: list[NotebookNode] = []
    in_solution = False
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            kept = []
            for part in re.split(f"({re.escape(_START)}|{re.escape(_END)})", cell.source):
                if part in (_START, _END):
                    in_solution = part == _START
                elif not in_solution:
                    kept.append(part)
            cell.source = "".join(kept).strip()
            cells.append(cell)
        elif not in_solution:
            cells.append(cell)
        else:
            for key in (r["key"] for r in cell_records(cell) if r["kind"] == "answer"):
                cells.append(nbformat.v4.new_code_cell("answer = ..."))
                check = f'from fidelity_lab.book import page\n\npage.check(answer, "{key}")'
                folded = {"jupyter": {"source_hidden": True}}
                cells.append(nbformat.v4.new_code_cell(check, metadata=folded))
    notebook.cells = cells
    return _finish(notebook)


def _standalone(executed: Executed) -> NotebookNode:
    """The parameters become plain assignments, since papermill cannot read a type with a range."""
    notebook = copy.deepcopy(executed.notebook)
    if executed.changed:
        from papermill.parameterize import parameterize_notebook

        notebook.metadata.papermill = {}  # with the tags, what papermill's own reader would add
        for cell in notebook.cells:
            cell.metadata.setdefault("tags", [])
        notebook = parameterize_notebook(notebook, executed.changed)
    described = executed.chapter.parameters.described()
    for cell in notebook.cells:
        if has_tag(cell, "parameters"):
            cell.source = "\n".join(
                f"# {p.help} ({p.type})\n{p.name} = {p.default!r}" for p in described
            )
    return notebook


def _finish(notebook: NotebookNode) -> str:
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = plain_markdown(cell.source)
    notebook.cells = [cell for cell in notebook.cells if cell.source.strip()]
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
    notebook.nbformat_minor = 5
    return nbformat.writes(notebook) + "\n"
