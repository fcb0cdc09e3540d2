"""Where a model comes from: the hub, a local folder, or nowhere (the embedded one). No torch."""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fidelity.errors import UserError, only_an_adapter
from fidelity.settings import API, EMBEDDED
from fidelity_lab.store.digests import paths_digest

ADAPTER = "adapter_config.json"


def locate(model: str) -> dict[str, Any]:
    """Pin a model to exact weights: a folder by a hash, and `NAME[@REVISION]` by a hub commit."""
    if model == EMBEDDED:
        return {"embedded": True}
    if model.startswith(API):
        raise UserError(
            f"{model} is behind an API, and weights are needed here. Only `fidelity train` and "
            "`fidelity sweep` ask such a model."
        )
    folder = Path(model).expanduser()
    if os.path.exists(folder) or model.startswith((".", "/", "~")):
        _check_folder(model, folder)
        return {"embedded": False, "name": str(folder.resolve()), "contents": paths_digest(folder)}
    name, pinned, revision = model.partition("@")
    if pinned and not revision:
        raise UserError(f"{model!r} has no revision. Put a commit, tag or branch after the @.")
    return {"embedded": False, "name": name, "revision": hub_revision(name, revision or None)}


def models_named(values: Mapping[str, Any]) -> list[Any]:
    """The revision of each model that a parameter names, or None while it is out of reach."""
    found: list[Any] = []
    for name, value in values.items():
        if isinstance(value, Mapping):
            found += models_named(value)
        elif re.search("model|tokenizer", name) and not values.get("offline"):
            for model in value if isinstance(value, list) else [value]:
                try:
                    found.append(locate(model) if isinstance(model, str) else None)
                except UserError:
                    found.append(None)
    return found


def _check_folder(model: str, folder: Path) -> None:
    if any((place / "policy.json").is_file() for place in (folder, folder / "checkpoint")):
        raise UserError(f"{model} is a run or its checkpoint. Set `checkpoint` to it, not `model`.")
    if (folder / ADAPTER).is_file():
        raise only_an_adapter(str(folder))
    if not (folder / "config.json").is_file():
        raise UserError(
            f"{model} is not a model folder: it has no config.json. Give a folder to which a model "
            "and its tokenizer were written with save_pretrained."
        )


@functools.cache
def hub_revision(name: str, revision: str | None = None) -> str:
    """The commit that a revision names, or the downloaded one if the hub is out of reach."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub's client raises many unrelated kinds
        cause = type(error).__name__
    if cause.endswith("EntryNotFoundError") and _has_adapter(name, revision):
        raise only_an_adapter(name, revision)
    at, its = (
        (f" at revision {revision!r}", "its name, the revision") if revision else ("", "its name")
    )
    raise UserError(
        f"Cannot get the model {name!r}{at} from the hub ({cause}). Check {its} and the "
        "connection, or give a local folder, or use `embedded`."
    )


def _has_adapter(name: str, revision: str | None) -> bool:
    from huggingface_hub import hf_hub_download

    try:
        return bool(hf_hub_download(name, ADAPTER, revision=revision))
    except Exception:
        return False
