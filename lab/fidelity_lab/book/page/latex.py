"""A table as LaTeX, for a paper."""

import re
from collections.abc import Sequence

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES

from fidelity_lab.console import printable

_ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | {"−": "$-$", "×": r"$\times$", "|": r"\textbar{}"})


def latex_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], sides: Sequence[str], caption: str
) -> str:
    # pandas' own escapes leave <, > and | as they are, and do not reach the caption.
    cells = [[_as_text(cell) for cell in row] for row in rows]
    frame = pd.DataFrame(cells, columns=[*map(_as_text, header)] or None, dtype=object)
    latex = frame.to_latex(
        index=False,
        header=bool(header),
        column_format="".join(side[0] for side in sides),
        caption=_as_text(caption),
    )
    latex = latex.replace("\\toprule\n\\midrule", "\\toprule")  # with no header between them
    return latex.replace("\\begin{table}", "\\begin{table}\n\\centering")


def _as_text(text: str) -> str:
    minus = re.sub(r"(?<![\w.-])-(?=\d)", "−", " ".join(printable(text).split()))
    # The braces keep a row's opening [ or * from being read as part of the line before.
    return re.sub(r"^(?=[\[*])", "{}", minus.translate(_ESCAPES))
