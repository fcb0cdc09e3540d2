"""What a chapter reads. The cache keeps its outputs only if all of that is known beforehand."""

import ast
import contextlib
import os
import site
from collections.abc import Iterable
from pathlib import Path

from fidelity.errors import UserError
from fidelity_lab.book.chapters import Chapter
from fidelity_lab.places import LIBRARY, WORKBENCH
from fidelity_lab.runs.record.index import record_folder
from fidelity_lab.store.cache import cache_folder
from fidelity_lab.store.digests import files_in, sources

# These are older than `INPUTS`, and read only what their parameters name.
FIRST_EDITION = frozenset(
    {
        *("action_tokens", "anchors", "baselines", "carrying_numbers_over", "ceiling_correction"),
        *("checkpoints", "degenerate_gae", "ewc_fisher", "final_20_percent", "first_run"),
        *("hindsight_replay", "lcm_latent", "mystery_run", "old_policy_pass", "pretrained_model"),
        *("published_figures", "reward_stacks", "sequence_mean_ratio", "six_metrics"),
        *("switch_audit", "ticket_world", "your_own_run"),
    }
)


def declared_inputs(chapter: Chapter) -> list[str] | None:
    """The files, folders and `module:Name`s in a chapter's `INPUTS`, or None if it has none."""
    names = declared(chapter, "INPUTS", '["data/trace.csv"]')
    for name in names or ():
        if not sources(name):
            place = f"INPUTS in {chapter.docname}.py"
            raise UserError(f"{place} names {name!r}, which is not in {Path.cwd()}.")
    return [] if names is None and chapter.name in FIRST_EDITION else names


def declared(chapter: Chapter, name: str, example: str) -> list[str] | None:
    """The list of strings that a chapter gives this name, read without running it."""
    for source in (cell.source for cell in chapter.code_cells if name in cell.source):
        for statement in statements(source):
            match statement:
                case ast.Assign([ast.Name(id)], x) | ast.AnnAssign(ast.Name(id), _, x) if (
                    id == name
                ):
                    return _strings(x, f"{name} in {chapter.docname}.py", example)
    return None


def statements(source: str) -> list[ast.stmt]:
    with contextlib.suppress(SyntaxError):
        return ast.parse(source).body
    from IPython.core.inputtransformer2 import TransformerManager  # slow, and only magics need it

    with contextlib.suppress(SyntaxError):  # the kernel will report it, with its place
        return ast.parse(TransformerManager().transform_cell(source)).body
    return []


def _strings(literal: ast.expr | None, place: str, example: str) -> list[str]:
    items = literal.elts if isinstance(literal, ast.List | ast.Tuple) else [None]
    names = [x.value for x in items if isinstance(x, ast.Constant) and isinstance(x.value, str)]
    if len(names) != len(items):
        raise UserError(f"{place} must be a list of plain strings, such as {example}.")
    return names


def undeclared(opened: Iterable[str], inputs: Iterable[Path]) -> list[str]:
    """The user's files that the kernel opened, other than the inputs.

    They are those that it named by a relative path, and the visible ones in the working folder.
    If an input is Python, they are also whatever it may have imported, wherever that lies.
    """
    known = {x.resolve() for path in inputs for x in (files_in(path) if path.is_dir() else [path])}
    python = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()]
    installed = [x.resolve() for x in (LIBRARY, WORKBENCH, cache_folder(), *map(Path, python))]
    installed.append(record_folder().resolve())  # which is in every chapter's key
    here, found = Path.cwd(), set()
    runs_code = any(x.suffix == ".py" for x in known)
    for path in map(Path, opened):
        if path.parent.name == "__pycache__":
            path = path.parents[1] / f"{path.name.partition('.')[0]}.py"
        visible = path.is_relative_to(here) and not any(
            part.startswith(".") for part in path.relative_to(here).parts
        )
        imported = runs_code and path.suffix == ".py" and "site-packages" not in path.parts
        if (visible or imported or not path.is_absolute()) and os.path.isfile(path):
            real = path.resolve()
            if real not in known and not any(map(real.is_relative_to, installed)):
                found.add(os.path.relpath(path))
    return sorted(found)
