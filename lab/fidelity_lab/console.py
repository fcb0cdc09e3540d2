"""Progress and notes, on standard error, which keeps them out of results and off the page."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from fidelity.errors import Note

already_said: set[str] = set()


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def report(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def progress(*steps: Any, **options: Any) -> Any:
    """A bar that appears after a few seconds, so that quick work stays silent."""
    from tqdm import tqdm

    return tqdm(*steps, delay=3, mininterval=3, leave=False, unit="step", **options)


def show_notes() -> None:
    """Print each note plainly and once, however many runs it applies to."""
    otherwise = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any, **options: Any) -> None:
        if category is not Note:
            otherwise(message, category, *place, **options)
        elif str(message) not in already_said:
            already_said.add(str(message))
            report(f"Note: {message}")

    warnings.simplefilter("always", Note)
    warnings.showwarning = show


@contextlib.contextmanager
def keeping_notes(kept: list[str]) -> Iterator[None]:
    """Add each new note to a list, as well as showing it."""
    show = warnings.showwarning

    def keep(message: Any, category: type[Warning], *place: Any, **options: Any) -> None:
        if category is Note and str(message) not in kept:
            kept.append(str(message))
        show(message, category, *place, **options)

    warnings.showwarning = keep
    try:
        yield
    finally:
        warnings.showwarning = show
