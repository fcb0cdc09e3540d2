"""The state of an unfinished run, as one safetensors file of tensors and JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from fidelity.errors import UserError
from fidelity_lab.store.writing import write_atomically


def write_state(path: Path, state: dict[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            name = str(len(tensors))
            tensors[name] = value.detach().cpu().contiguous().clone()
            return {"tensor": name}
        if isinstance(value, dict):  # as pairs, since JSON would turn integer keys into text
            return {"pairs": [[key, pack(item)] for key, item in value.items()]}
        return [pack(item) for item in value] if isinstance(value, list | tuple) else value

    text = np.frombuffer(json.dumps(pack(state)).encode(), dtype=np.uint8)
    tensors["json"] = torch.tensor(text)
    write_atomically(path, save(tensors | {"checksum": _checksum(tensors)}))


def _checksum(tensors: dict[str, torch.Tensor]) -> torch.Tensor:
    found = hashlib.sha256()
    for name in sorted(tensors):
        found.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return torch.tensor(list(found.digest()), dtype=torch.uint8)


def read_state(path: Path) -> dict[str, Any]:
    def unpack(node: dict[str, Any]) -> Any:
        return tensors[node["tensor"]].clone() if "tensor" in node else dict(node["pairs"])

    try:
        tensors = load(path.read_bytes())
        stored = tensors.pop("checksum", None)  # format 1 had none
        if stored is not None and not torch.equal(stored, _checksum(tensors)):
            raise ValueError("its contents do not match their checksum")
        return json.loads(tensors["json"].numpy().tobytes(), object_hook=unpack)
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Delete it to train from the start."
        ) from None
