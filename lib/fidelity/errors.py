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


def only_an_adapter(name: str, revision: str | None = None) -> UserError:
    """The error for an adapter that another program wrote, with the code that makes it a model."""
    source = f"{name!r}, revision={revision!r}" if revision else repr(name)
    return UserError(
        f"{name} is a PEFT adapter, not a whole model. Merge it into its base with this Python, "
        "and then set model to ./merged\n\n"
        "import peft, transformers\n"
        f"model = peft.AutoPeftModelForCausalLM.from_pretrained({source})\n"
        "base = model.peft_config['default'].base_model_name_or_path\n"
        "transformers.AutoTokenizer.from_pretrained(base).save_pretrained('merged')\n"
        "model.merge_and_unload().save_pretrained('merged')"
    )


def notify(message: str) -> None:
    warnings.warn(message, Note, stacklevel=2)
