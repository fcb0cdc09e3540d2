"""Sentences, listings and tables."""

import inspect
import math
import numbers
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from fidelity.statistics import Interval
from fidelity.statistics.intervals import with_its_sign
from fidelity_lab.book.markup import as_text, block
from fidelity_lab.book.page.latex import latex_table
from fidelity_lab.book.page.output import HTML, attach, show
from fidelity_lab.console import printable
from fidelity_lab.runs import Run
from fidelity_lab.store.delivery import export_csv
from fidelity_lab.tidy import starts_of


def say(markdown: str) -> None:
    """Show a computed sentence or paragraph. Emphasis, backticks and lists work."""
    show(block(markdown), as_text(markdown))


def plain(value: object) -> str:
    """Escape a label or other text of the user's, for use in a sentence or a caption."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", printable(str(value)).replace("\n", " "))


def count(number: int, noun: str) -> str:
    """A number and its noun: "1 step", "2 steps"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], word: str = "and") -> str:
    """Names in a sentence: "a, b and c"."""
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def about_runs(runs: Sequence[Run], bands: bool = True) -> str:
    """The sentences with which a caption says where one variant's runs came from, and how many."""
    said = f"{about_seeds(len(runs), starts_of(runs), runs[0].recorded)}."
    if not bands:
        return said
    return f"{said} Bands are 95% intervals." if len(runs) > 1 else f"{said} So there are no bands."


def about_seeds(seeds: int, starts: int, recorded: bool) -> str:
    source = "from the record" if recorded else "from new runs"
    over = f", over {count(starts, 'supervised start')}" if starts and seeds > 1 else ""
    over = ", each with its own supervised start" if 1 < seeds == starts else over
    return f"{count(seeds, 'seed')} {source}{over}"


def verbatim(text: str) -> None:
    """Show text exactly as it is, such as a prompt or a file."""
    show(HTML.verbatim(text), text)


def listing(*objects: Any) -> None:
    """Show the library's real source for functions, methods or classes."""
    source = "\n\n".join(textwrap.dedent(inspect.getsource(each)) for each in objects)
    modules = dict.fromkeys(inspect.unwrap(each).__module__ for each in objects)
    files = [module.replace(".", "/") + ".py" for module in modules]
    code = highlight(source, PythonLexer(), HtmlFormatter())
    show(HTML.listing(files, code), source)


def table(
    frame: pd.DataFrame, name: str, caption: str, formats: str | Mapping[str, str] = ".3f"
) -> None:
    """Show a table, and offer it as NAME.csv with every digit and as NAME.tex.

    Cells are text, numbers, intervals or None. `formats` is for floats and intervals: one for
    all, or one a column. The index becomes a column if it has a name.
    """
    frame = frame.reset_index() if any(frame.index.names) else frame
    specs = [formats if isinstance(formats, str) else formats.get(c, ".3f") for c in frame.columns]
    rows = frame.astype(object).to_numpy().tolist()
    texts = [[_cell(value, spec) for value, spec in zip(row, specs, strict=True)] for row in rows]
    sides = [
        "right" if any(_is_number(row[i]) for row in rows) else "left" for i in range(len(specs))
    ]
    file = attach(f"{name}.csv", "text/csv", export_csv(_as_numbers(frame, specs)))
    latex = latex_table([*map(str, frame.columns)], texts, sides, as_text(caption))
    files = file, attach(f"{name}.tex", "text/plain", latex.encode())
    show(
        HTML.table(frame.columns, texts, sides, caption, *files),
        f"{as_text(caption)}\n{pd.DataFrame(texts, columns=frame.columns).to_string(index=False)}",
    )


def _is_number(value: Any) -> bool:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool) and value == value
    return real or isinstance(value, Interval)


def _cell(value: Any, spec: str) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Interval) or (_is_number(value) and not isinstance(value, int)):
        return _formatted(value, spec)
    return str(value)


def _formatted(value: Any, spec: str) -> str:
    if isinstance(value, Interval):
        return format(value, spec)
    return with_its_sign(value, spec, needed="+" in spec)


def _as_numbers(frame: pd.DataFrame, specs: Sequence[str]) -> pd.DataFrame:
    """Each interval as three numbers, and each percentage as the page has it."""
    columns = {}
    for (name, values), spec in zip(frame.astype(object).items(), specs, strict=True):
        parts = {name: [v.mean if isinstance(v, Interval) else v for v in values]}
        if any(isinstance(value, Interval) for value in values):
            for end in ("low", "high"):
                parts[f"{name} ({end})"] = [getattr(value, end, None) for value in values]
        for title, cells in parts.items():
            if spec.endswith("%") and any(isinstance(x, float) for x in cells):
                title = f"{title}, %"
                cells = [100 * x if isinstance(x, float) else x for x in cells]
            columns[title] = cells
    return pd.DataFrame(columns, dtype=object)
