"""What chapters call: sentences, tables, figures, listings, claims and answers."""

from fidelity_lab.book.page.answers import answer, check
from fidelity_lab.book.page.claims import claim, finding, notice, uncheckable
from fidelity_lab.book.page.figures import explore, figure
from fidelity_lab.book.page.plots import (
    COLOURS,
    band,
    learning_curves,
    legend,
    mark_shifts,
    reward_and_log,
    subplots,
    thinned,
)
from fidelity_lab.book.page.text import about_bands, count, listing, plain, say, table, verbatim

__all__ = [
    "COLOURS",
    "about_bands",
    "answer",
    "band",
    "check",
    "claim",
    "count",
    "explore",
    "figure",
    "finding",
    "learning_curves",
    "legend",
    "listing",
    "mark_shifts",
    "notice",
    "plain",
    "reward_and_log",
    "say",
    "subplots",
    "table",
    "thinned",
    "uncheckable",
    "verbatim",
]
