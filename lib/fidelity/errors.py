"""How the library speaks to a user: errors, and notes as warnings."""

import difflib
import warnings
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class WorkFailed(RuntimeError):
    """The request was sound but the work failed."""


class Diverged(WorkFailed):
    """The policy's own numbers stopped being finite."""


class Note(UserWarning):
    """Something that the user should know of work that went ahead."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UserError:
    """The error for a misspelt name, with the nearest known one."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(names) or 'none'}."
    return UserError(f"Unknown {kind} {name!r}. {advice}")


def notify(message: str) -> None:
    warnings.warn(message, Note, stacklevel=2)
