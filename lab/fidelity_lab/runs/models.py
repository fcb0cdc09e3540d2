"""Where a model comes from: the hub, a local folder, or nowhere (the embedded one). No torch."""

import functools
import os
from pathlib import Path
from typing import Any

from fidelity.errors import UserError
from fidelity.settings import EMBEDDED
from fidelity_lab.runs.keys import fingerprint


def locate(model: str) -> dict[str, Any]:
    """Pin a model's name to exact weights: a hub revision, or a hash of a folder."""
    if model == EMBEDDED:
        return {"embedded": True}
    folder = Path(model).expanduser()
    if os.path.exists(folder) or model.startswith((".", "/", "~")):
        if not (folder / "config.json").is_file():
            raise UserError(
                f"{model} is not a model folder: it has no config.json. "
                "To start from a run or its checkpoint, set `checkpoint` instead."
            )
        return {"embedded": False, "name": str(folder.resolve()), "contents": fingerprint(model)}
    return {"embedded": False, "name": model, "revision": hub_revision(model)}


@functools.cache
def hub_revision(name: str) -> str:
    """The hub's current revision of a model, or the downloaded one if the hub is out of reach."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json")).parent.name
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise UserError(
            f"Cannot get the model {name!r} from the hub ({type(error).__name__}). Check its name "
            "and the connection, or give a local folder, or use `embedded`."
        ) from None
