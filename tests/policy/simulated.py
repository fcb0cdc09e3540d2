"""An accelerator's restrictions, imposed on tensors that are really on the CPU."""

import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from fidelity.policy import loading

CPU = torch.device("cpu")
MIXES_DEVICES = {
    "copy_",
    "__getitem__",
    "__setitem__",
    "__set__",
    "_has_compatible_shallow_copy_type",
}


class Simulated(TorchFunctionMode):
    """Tensors sent to the device say that they are there, and raise where real ones would."""

    def __init__(self, kind, monkeypatch):
        super().__init__()
        self.device, self.storages = torch.device(kind), weakref.WeakSet()
        module = torch.get_device_module(kind)
        monkeypatch.setattr(loading, "usable", lambda name: int(name in ("cpu", kind)))
        monkeypatch.setattr(module, "get_rng_state", lambda device: torch.zeros(1))
        monkeypatch.setattr(module, "set_rng_state", lambda state, device: None)

    def holds(self, value):
        return isinstance(value, Tensor) and value.untyped_storage() in self.storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        there = any(map(self.holds, tensors))
        if there and func == Tensor.device.__get__:
            return self.device
        if name in ("to", "cpu"):
            return self._move(name, *args, **kwargs)
        if there and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if (
            there
            and name not in MIXES_DEVICES
            and any(x.dim() and not self.holds(x) for x in tensors)
        ):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        if there and self.device.type == "mps" and name.startswith(("_foreach", "_fused")):
            raise RuntimeError(f"{name} is not supported on mps")
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]).type == self.device.type
            kwargs["device"] = CPU if there else kwargs["device"]
        result = func(*args, **kwargs)
        return self._place(result) if there and name != "copy_" else result

    def _move(self, name, tensor, *args, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs) if name == "to" else (CPU, None)
        there = self.holds(tensor) if device is None else device.type == self.device.type
        there |= bool(args) and self.holds(args[0])
        moved = tensor.to(dtype or tensor.dtype, copy=there != self.holds(tensor))
        return self._place(moved) if there else moved

    def _place(self, result):
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor):
                if self.device.type == "mps" and tensor.dtype == torch.float64:
                    raise TypeError("mps does not support float64")
                self.storages.add(tensor.untyped_storage())
        return result
