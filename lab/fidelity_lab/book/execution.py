"""Executing a chapter with papermill, cached on its code cells and all that they depend on."""

import copy
import json
import logging
import os
import re
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.book import Chapter, has_tag
from fidelity_lab.console import report
from fidelity_lab.runs.cache import cached
from fidelity_lab.runs.keys import (
    LIBRARY,
    WORKBENCH,
    digest,
    fingerprint,
    folder_digests,
    package_versions,
)
from fidelity_lab.runs.models import locate

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


@dataclass(frozen=True)
class Executed:
    """A chapter's current prose, with the outputs that its code gave."""

    chapter: Chapter
    changed: dict[str, Any]
    """The parameters that differ from their defaults."""
    notebook: NotebookNode
    seconds: float
    reused: bool

    def records(self, kind: str) -> list[dict[str, Any]]:
        """What `fidelity.page` left in the outputs' metadata: claims, findings, notices."""
        return [r for cell in self.notebook.cells for r in cell_records(cell) if r["kind"] == kind]


def cell_records(cell: NotebookNode) -> list[dict[str, Any]]:
    metadata = (output.get("metadata", {}) for output in cell.get("outputs", []))
    return [dict(each["fidelity"]) for each in metadata if "fidelity" in each]


def execute(chapter: Chapter, changed: Mapping[str, Any]) -> Executed:
    """Run a chapter with checked parameters, unless the cache has that already."""
    made = []

    def make(folder: Path) -> None:
        report(f"Executing {chapter.name}")
        started = time.monotonic()
        outputs = _run_cells(chapter, changed)
        result = {"outputs": outputs, "seconds": time.monotonic() - started}
        (folder / "outputs.json").write_text(json.dumps(result))
        made.append(folder)

    folder = cached(f"chapters/{chapter_key(chapter, changed)}", make)
    result = json.loads((folder / "outputs.json").read_bytes())
    notebook = copy.deepcopy(chapter.notebook)
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    code_cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    for number, (cell, outputs) in enumerate(zip(code_cells, result["outputs"], strict=True), 1):
        cell.outputs, cell.execution_count = nbformat.from_dict(outputs), number
    return Executed(chapter, dict(changed), notebook, result["seconds"], reused=not made)


def chapter_key(chapter: Chapter, changed: Mapping[str, Any]) -> str:
    values = {p.name: p.default for p in chapter.parameters.described()} | dict(changed)
    code = [(cell.source, has_tag(cell, "parameters")) for cell in chapter.code_cells]
    workbench = {k: v for k, v in folder_digests(WORKBENCH).items() if not k.startswith("_book/")}
    inputs = [fingerprint(values), _models(values), _named_in_code(chapter)]
    return digest(
        [code, list(values.items()), inputs, folder_digests(LIBRARY), workbench, package_versions()]
    )


def _models(values: Mapping[str, Any]) -> list[Any]:
    """The revision of each model that a parameter names, or None while it is out of reach."""
    found: list[Any] = []
    for name, value in values.items():
        if re.search("model|tokenizer", name) and not values.get("offline"):
            for model in value if isinstance(value, list) else [value]:
                try:
                    found.append(locate(model) if isinstance(model, str) else None)
                except UserError:
                    found.append(None)
    return found


def _named_in_code(chapter: Chapter) -> dict[str, Any]:
    """The user's own files, classes and modules that a cell names or imports."""
    code = "\n".join(cell.source for cell in chapter.code_cells)
    files = re.findall(r"""["']([\w./~-]+\.\w+|[\w.]+:[A-Za-z_]\w*)["']""", code)
    modules = re.findall(r"^\s*(?:from|import) (\w+)", code, re.MULTILINE)
    local = [f"{m}:_" for m in modules if Path(f"{m}.py").is_file() or Path(m).is_dir()]
    hashed = {name: fingerprint(name) for name in files if Path(name).is_file() or ":" in name}
    return hashed | {name: fingerprint(name) for name in local}


def _run_cells(chapter: Chapter, changed: Mapping[str, Any]) -> list[list[Any]]:
    import papermill
    from nbclient.exceptions import DeadKernelError

    from fidelity_lab.book.kernel import OwnKernel

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    notebook = with_parameters(chapter.notebook, changed)
    notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    notebook.metadata = {"kernelspec": KERNEL}
    with tempfile.TemporaryDirectory() as scratch:
        source = os.path.join(scratch, "chapter.ipynb")
        nbformat.write(notebook, source)
        try:
            done = papermill.execute_notebook(
                source,
                None,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
                kernel_manager_class=OwnKernel,
                shutdown_kernel="immediate",
            )
        except papermill.PapermillExecutionError as error:
            raise _explain(chapter, error) from None
        except DeadKernelError:
            raise WorkFailed(f"The kernel of {chapter.name} died. Is memory short?") from None
    cells = [cell for cell in done.cells if not has_tag(cell, "injected-parameters")]
    for cell in cells:  # papermill forgives sys.exit(0), and skips the remaining cells
        if any(output.output_type == "error" for output in cell.outputs):
            raise WorkFailed(f"{_place(chapter, cell.source)} stopped the chapter.")
    return [[o for o in cell.outputs if o.get("name") != "stderr"] for cell in cells]


def with_parameters(notebook: NotebookNode, changed: Mapping[str, Any]) -> NotebookNode:
    """A copy with the changed values in a cell of their own, tagged as papermill tags it."""
    notebook = copy.deepcopy(notebook)
    if changed:
        after = next(i for i, cell in enumerate(notebook.cells) if has_tag(cell, "parameters"))
        source = "\n".join(f"{name} = {value!r}" for name, value in changed.items())
        tags = {"tags": ["injected-parameters"]}
        notebook.cells.insert(after + 1, nbformat.v4.new_code_cell(source, metadata=tags))
    return notebook


def _place(chapter: Chapter, source: str) -> str:
    sources = [cell.source for cell in chapter.code_cells]
    number = sources.index(source) + 1 if source in sources else "?"
    text = chapter.path.read_text(encoding="utf-8-sig")
    line = text.count("\n", 0, max(text.find(source), 0)) + 1
    return f"Code cell {number} of {chapter.name} ({chapter.docname}.py, line {line})"


def _explain(chapter: Chapter, error: Any) -> Exception:
    if error.ename == "UserError":
        return UserError(f"{chapter.name}: {error.evalue}")
    message = f"{_place(chapter, error.source)} failed: {error.ename}: {error.evalue}"
    if error.ename != "WorkFailed":
        message += "\n" + re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback[1:-1]))
    return WorkFailed(message.rstrip())
