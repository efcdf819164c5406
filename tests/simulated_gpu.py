"""A pretend CUDA device, for finding mixed devices and counting host syncs on a machine with no GPU.

    with simulated_gpu() as gpu:
        model.to("cuda").train_step(batch, optimiser)
    gpu.syncs  # how often each line made the host wait for the device

Everything is computed on the CPU. A tensor that was sent to "cuda", or made from one that was, says that it is on
"cuda:0", so code takes its branches for a GPU. It raises where CUDA would: on an operation across devices, on
`numpy()`, and on an operation that CUDA's autocast bans. Backward passes are counted but not checked.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
import torch.nn.functional as F
from mmengine.device import utils
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import mmsrdet

CUDA = torch.device("cuda:0")
_TORCH = str(Path(torch.__file__).parent)  # and so torchvision
_PACKAGE = str(Path(mmsrdet.__file__).parent)
_PLACES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "reshape_as"}
# These have their results' sizes, or the results themselves, read back by the host.
_READ_BACK = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount", "nms"}
_READ_BACK |= {"_unique2", "unique_dim", "unique_consecutive"}


class MixedDevicesError(RuntimeError):
    pass


def _tensors(tree):
    if isinstance(tree, Tensor):
        return [tree]
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [tensor for branch in tree for tensor in _tensors(branch)] if isinstance(tree, list | tuple) else []


def _on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _placed(tree):
    for tensor in _tensors(tree):
        tensor.untyped_storage().on_gpu = True
    return tree


def _is_cuda(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _call_site():
    """The innermost line outside torch and, if that is a library's, our line that led to it."""
    lines, frame = [], sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        ours = file.startswith(_PACKAGE)
        if ours or not (lines or file == __file__ or file.startswith(_TORCH)):
            name = file.removeprefix(f"{_PACKAGE}/").rpartition("site-packages/")[2]
            lines.append(f"{name}:{frame.f_lineno}")
        if ours:
            break
        frame = frame.f_back
    return " < ".join(lines)


class _Syncs(TorchDispatchMode):
    """Sees the operations under a call, such as the `nonzero` in indexing with a mask."""

    def __init__(self, syncs):
        super().__init__()
        self.syncs = syncs

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        waits = name in _READ_BACK or func is torch.ops.aten.repeat_interleave.Tensor
        if name in ("index", "index_put", "index_put_", "_index_put_impl_"):
            indices = [index for index in args[1] if index is not None]
            fills = name != "index" and len(indices) == 1 and args[2].numel() == 1 and not _on_gpu(args[2])
            waits = not fills and any(index.dtype == torch.bool for index in indices)
        if waits:
            self.syncs[_call_site()] += 1
        return func(*args, **kwargs or {})


class SimulatedGpu(TorchFunctionMode):
    def __init__(self, count_syncs):
        super().__init__()
        self.syncs = Counter()
        self.count_syncs = count_syncs

    def _wait(self):
        if self.count_syncs:
            self.syncs[_call_site()] += 1

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            attribute = getattr(func.__self__, "__name__", "")
            if attribute in _PLACES and _on_gpu(args[0]):
                return _PLACES[attribute]
            return _placed(func(*args)) if attribute == "grad" and _on_gpu(args[0]) else func(*args)
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, args[0], args[1:], kwargs)
        if name == "_parse_to":
            return func(*args, **kwargs)
        inputs = _tensors([args, kwargs])
        on_gpu = any(map(_on_gpu, inputs))
        if kwargs.get("device") is not None:
            on_gpu, kwargs["device"] = _is_cuda(kwargs["device"]), "cpu"
        elif on_gpu:
            self._check(func, name, args, inputs)
        if name in ("tensor", "as_tensor", "new_tensor"):
            data = args[name == "new_tensor"]
            if on_gpu != (isinstance(data, Tensor) and _on_gpu(data)):
                self._wait()
                made = func(*args, **kwargs).clone()
                return _placed(made) if on_gpu else made
        if not on_gpu:
            return func(*args, **kwargs)
        if name == "copy_" and _on_gpu(args[0]) != _on_gpu(args[1]) and not kwargs.get("non_blocking"):
            self._wait()
        if self.count_syncs and name != "one_hot":  # which checks its values on the CPU only
            with _Syncs(self.syncs):
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)
        if name != "_shape_as_tensor":
            host = {id(tensor.untyped_storage()) for tensor in inputs if not _on_gpu(tensor)}
            _placed([tensor for tensor in _tensors(result) if id(tensor.untyped_storage()) not in host])
        return result

    def _move(self, name, tensor, args, kwargs):
        like = args[0] if args and isinstance(args[0], Tensor) else None
        if name in ("cuda", "cpu"):
            to_gpu, moved = name == "cuda", tensor
        elif like is not None:
            to_gpu, moved = _on_gpu(like), tensor.to(like.dtype)
        else:
            copy = kwargs.pop("copy", False)
            device, dtype, kwargs["non_blocking"], layout = torch._C._nn._parse_to(*args, **kwargs)
            to_gpu = _on_gpu(tensor) if device is None else _is_cuda(device)
            moved = tensor.to(dtype=dtype, memory_format=layout or torch.preserve_format, copy=copy)
        if to_gpu != _on_gpu(tensor):
            moved = moved.clone()
            if tensor.numel() and not kwargs.get("non_blocking"):
                self._wait()
        return _placed(moved) if to_gpu else moved

    def _check(self, func, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise MixedDevicesError("a tensor on the GPU cannot be converted to NumPy")
        if func is F.binary_cross_entropy and torch.is_autocast_enabled("cpu"):
            raise MixedDevicesError("binary_cross_entropy is refused under CUDA's autocast")
        if name == "tolist":
            self._wait()
        if name in ("__getitem__", "__setitem__"):
            self._check_indexing(*args)
        elif name not in _MAY_MIX and any(tensor.dim() and not _on_gpu(tensor) for tensor in inputs):
            raise MixedDevicesError(f"{name} was given tensors on both the GPU and the CPU, at {_call_site()}")

    def _check_indexing(self, tensor, index, value=None):
        """A tensor on the GPU takes indices from the host, at the cost of a copy, but not the other way round."""
        parts = index if isinstance(index, tuple) else [index]
        arrays = [part for part in parts if isinstance(part, list) or getattr(part, "ndim", 0)]
        from_host = [part for part in arrays if not (isinstance(part, Tensor) and _on_gpu(part))]
        foreign_values = isinstance(value, Tensor) and value.dim() and _on_gpu(value) != _on_gpu(tensor)
        if (not _on_gpu(tensor) and len(from_host) < len(arrays)) or (arrays and foreign_values):
            raise MixedDevicesError(f"indexing mixes the GPU and the CPU, at {_call_site()}")
        for _ in range(len(from_host) + bool(foreign_values)):
            self._wait()


@contextmanager
def simulated_gpu(*, count_syncs=False, bfloat16=True):
    """Within the block, mmengine's device and ours is "cuda". Counting syncs makes it slower."""
    start_autocast, group = torch.autocast.__init__, torch._C._group_tensors_by_device_and_dtype

    def autocast_on_cpu(self, device_type, *args, **kwargs):
        start_autocast(self, "cpu", *args, **kwargs)

    def group_by_device(lists, *args):
        place = lists[0][0].device
        return {(place, dtype): tensors for (_, dtype), tensors in group(lists, *args).items()}

    with (
        mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", group_by_device),
        mock.patch.object(utils, "DEVICE", "cuda"),
        mock.patch.object(torch.autocast, "__init__", autocast_on_cpu),
        mock.patch.object(torch.cuda, "is_bf16_supported", lambda **_: bfloat16),
        SimulatedGpu(count_syncs) as gpu,
    ):
        yield gpu
