"""Executing a chapter with papermill, cached on its code cells and all that they depend on."""

import copy
import json
import logging
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from fidelity.errors import UserError, WorkFailed, notify
from fidelity_lab.book.chapters import Chapter, has_tag
from fidelity_lab.book.inputs import declared_inputs, undeclared
from fidelity_lab.book.site.forkserver import Nursery
from fidelity_lab.book.site.progress import Watch
from fidelity_lab.console import report
from fidelity_lab.places import LIBRARY, WORKBENCH
from fidelity_lab.runs.models import models_named
from fidelity_lab.runs.record.index import ignoring_record, record_folder
from fidelity_lab.store.cache import cached, lookup
from fidelity_lab.store.digests import Stamps, all_code, contents, digest, fingerprint, sources
from fidelity_lab.store.writing import says_full, writing_to

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_LAST_CELL = "from fidelity_lab.book.site.in_kernel import show_opened; show_opened()"


@dataclass(frozen=True)
class Executed:
    """A chapter's current prose, with the outputs that its code gave."""

    chapter: Chapter
    changed: dict[str, Any]
    """The parameters that differ from their defaults."""
    notebook: NotebookNode
    seconds: float
    reused: bool
    key: str | None
    """Its key in the cache, which keeps it only if all that it reads is known."""

    @property
    def values(self) -> dict[str, Any]:
        """Every parameter, changed or not."""
        return self.chapter.parameters.defaults | self.changed

    @property
    def outputs(self) -> list[list[Any]]:
        """Each code cell's."""
        return [cell.outputs for cell in self.notebook.cells if cell.cell_type == "code"]

    def records(self, kind: str) -> list[dict[str, Any]]:
        """What `page` left in the outputs' metadata: claims, findings, notices."""
        return [r for cell in self.notebook.cells for r in cell_records(cell) if r["kind"] == kind]


class _NotKept(Exception):
    """Leaves the cache's entry unmade."""


def cell_records(cell: NotebookNode) -> list[dict[str, Any]]:
    return output_records(cell.get("outputs", []))


def output_records(outputs: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    metadata = (output.get("metadata", {}) for output in outputs)
    shown = [each["fidelity"] for each in metadata if "fidelity" in each]
    return [dict(record) for first in shown for record in (first, *first.get("also", ()))]


def is_cached(chapter: Chapter, changed: Mapping[str, Any]) -> bool:
    return lookup(f"chapters/{chapter_key(chapter, changed)}") is not None


def execute(
    chapter: Chapter,
    changed: Mapping[str, Any],
    nursery: Nursery | None = None,
    watch: Watch | None = None,
) -> Executed:
    """Run a chapter with checked parameters, unless the cache has that already."""
    declared = declared_inputs(chapter)
    inputs = sources([chapter.parameters.defaults | dict(changed), declared])
    stamps, fresh = Stamps([LIBRARY, WORKBENCH, *_record(), *inputs]), {}
    key: str | None = chapter_key(chapter, changed)

    def make(folder: Path) -> None:
        with writing_to(tempfile.gettempdir()):  # where the kernel keeps its own files
            result, opened = run_cells(chapter, changed, nursery, watch)
        fresh.update(result)
        stamps.check()
        if nursery:
            nursery.stamps.check()
        if declared is None:
            raise _NotKept("Add `INPUTS = [...]` to a cell, with the files that it reads, if any.")
        if others := undeclared(opened, inputs):
            raise _NotKept(f"Add what it reads to `INPUTS = [...]`: {', '.join(others[:5])}.")
        (folder / "outputs.json").write_text(json.dumps(result))

    try:
        place = digest([str(chapter.path), changed, ignoring_record()])
        folder = cached(f"chapters/{key}", make, place)
        result = json.loads((folder / "outputs.json").read_bytes())
    except _NotKept as remedy:
        notify(f"{chapter.docname}.py is executed every time. {remedy}")
        result, key = fresh, None
    notebook = _with_outputs(chapter, result["outputs"])
    return Executed(chapter, dict(changed), notebook, result["seconds"], not fresh, key)


def as_if_executed(
    chapter: Chapter, changed: Mapping[str, Any], outputs: Sequence[Any] | None = None
) -> Executed:
    """The chapter with outputs from elsewhere, or with none."""
    notebook = _with_outputs(chapter, outputs or [[] for _ in chapter.code_cells])
    return Executed(chapter, dict(changed), notebook, 0, reused=False, key=None)


def _with_outputs(chapter: Chapter, outputs: Sequence[Any]) -> NotebookNode:
    notebook = copy.deepcopy(chapter.notebook)
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    code_cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    for number, (cell, its) in enumerate(zip(code_cells, outputs, strict=True), 1):
        cell.outputs, cell.execution_count = nbformat.from_dict(its), number
    return notebook


def chapter_key(chapter: Chapter, changed: Mapping[str, Any]) -> str:
    values = chapter.parameters.defaults | dict(changed)
    code = [(cell.source, has_tag(cell, "parameters")) for cell in chapter.code_cells]
    named = [*values.values(), *(declared_inputs(chapter) or [])]
    inputs = [[fingerprint(each) for each in named], models_named(values)]
    ours = [all_code(), *map(contents, _record())]
    return digest([chapter.name, code, list(values.items()), inputs, ours])


def _record() -> list[Path]:
    return [] if ignoring_record() else [record_folder()]


def named_values(chapter: Chapter, changed: Mapping[str, Any]) -> dict[str, Any]:
    """All that may name a file or a model: the parameters, and the declared inputs."""
    return chapter.parameters.defaults | dict(changed) | {"INPUTS": declared_inputs(chapter)}


def run_cells(
    chapter: Chapter,
    changed: Mapping[str, Any],
    nursery: Nursery | None = None,
    watch: Watch | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """Each code cell's outputs with the seconds that all took, and the paths that they opened."""
    import papermill
    from nbclient.exceptions import DeadKernelError

    from fidelity_lab.book.site.kernel import kernel_class

    if watch:
        watch.refuse_if_stopped()
    report(f"Executing {chapter.name}")
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    started, cells = time.monotonic(), [*chapter.code_cells, nbformat.v4.new_code_cell(_LAST_CELL)]
    try:
        done = papermill.execute_notebook(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL}),
            None,
            parameters=dict(changed),
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=watch or sys.stderr,
            on_cell_start=watch and watch.cell_begins,
            kernel_manager_class=kernel_class(nursery, watch.kernel_began if watch else None),
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        raise _explain(chapter, error) from None
    except DeadKernelError:
        raise WorkFailed(f"The kernel of {chapter.name} died. Is memory short?") from None
    *cells, last = (cell for cell in done.cells if not has_tag(cell, "injected-parameters"))
    for cell in cells:  # papermill forgives sys.exit(0), and skips the remaining cells
        if any(output.output_type == "error" for output in cell.outputs):
            raise WorkFailed(f"{_place(chapter, cell.source)} stopped the chapter.")
    outputs = [[o for o in cell.outputs if o.get("name") != "stderr"] for cell in cells]
    opened = [path for o in last.outputs for path in o.get("data", {}).get("application/json", [])]
    return {"outputs": outputs, "seconds": time.monotonic() - started}, opened


def _place(chapter: Chapter, source: str) -> str:
    cells = [cell.source for cell in chapter.code_cells]
    number = cells.index(source) + 1 if source in cells else "?"
    text = chapter.path.read_text(encoding="utf-8-sig")
    line = text.count("\n", 0, max(text.find(source), 0)) + 1
    return f"Code cell {number} of {chapter.name} ({chapter.docname}.py, line {line})"


def _explain(chapter: Chapter, error: Any) -> Exception:
    if error.ename == "UserError":
        return UserError(f"{chapter.name}: {error.evalue}")
    if says_full(error.evalue):  # a failed write does not say where it was writing
        return WorkFailed(
            f"{_place(chapter, error.source)} filled a disk. Free some space where it writes, "
            f"such as {tempfile.gettempdir()} or {Path.cwd()}, and run again."
        )
    message = f"{_place(chapter, error.source)} failed: {error.ename}: {error.evalue}"
    if error.ename != "WorkFailed":
        message += "\n" + re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback[1:-1]))
    return WorkFailed(message.rstrip())
