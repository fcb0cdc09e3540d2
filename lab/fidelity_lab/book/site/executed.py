"""A chapter with the outputs that its code gave."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import nbformat
from nbformat import NotebookNode

from fidelity_lab.book.chapters import Chapter

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
Output = Mapping[str, Any]


@dataclass(frozen=True)
class Executed:
    chapter: Chapter
    changed: dict[str, Any]
    """The parameters that differ from their defaults."""
    outputs: Sequence[Sequence[Output]]
    """Each code cell's."""
    seconds: float = 0
    reused: bool = False
    key: str | None = None
    """Its fingerprint, if the same one is sure to give the same page."""
    drawn: Sequence[str] | None = None
    """If it trained a comparison, those others that it drew from the record."""
    baseline: "Executed | None" = None
    """The chapter without the reader's change, trained wherever this was."""

    @property
    def values(self) -> dict[str, Any]:
        """Every parameter, changed or not."""
        return self.chapter.parameters.defaults | self.changed

    @functools.cached_property
    def notebook(self) -> NotebookNode:
        """The chapter's current prose, with these outputs."""
        notebook = copy.deepcopy(self.chapter.notebook)
        notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
        code_cells = (cell for cell in notebook.cells if cell.cell_type == "code")
        for number, (cell, its) in enumerate(zip(code_cells, self.outputs, strict=True), 1):
            cell.outputs, cell.execution_count = nbformat.from_dict(its), number
        return notebook

    def records(self, kind: str) -> list[dict[str, Any]]:
        """What `page` left in the outputs' metadata: claims, findings, notices."""
        return [x for cell in self.outputs for x in output_records(cell) if x["kind"] == kind]


def output_records(outputs: Iterable[Output]) -> list[dict[str, Any]]:
    metadata = (output.get("metadata", {}) for output in outputs)
    shown = [each["fidelity"] for each in metadata if "fidelity" in each]
    return [dict(record) for first in shown for record in (first, *first.get("also", ()))]
