"""Following receptive fields through any network, by watching the operations that it calls."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.registry import init_default_scope
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ..models.training_model import deployed_config
from .figures import NotApplicable
from .receptive_field import Field

_ARGUMENTS: dict[Callable, tuple[str, ...]] = {
    F.conv2d: ("input", "weight", "bias", "stride", "padding", "dilation"),
    F.max_pool2d: ("input", "kernel_size", "stride", "padding", "dilation"),
    F.avg_pool2d: ("input", "kernel_size", "stride"),
}
# These can carry any cell to any other, as squeeze-and-excitation and attention do.
_GLOBAL = ("adaptive_avg_pool2d", "adaptive_max_pool2d", "group_norm", "matmul", "bmm", "scaled_dot_product_attention")


def _across(value: int | Sequence[int]) -> int:
    """The horizontal part of a kernel size, a stride or a dilation."""
    return value if isinstance(value, int) else value[-1]


def _after_window(field: Field, func: Callable, arguments: dict[str, Any]) -> Field:
    """The field after a convolution or a pool."""
    if func is F.conv2d:
        kernel, default_stride = _across(arguments["weight"].shape), 1
    else:
        kernel = default_stride = _across(arguments["kernel_size"])
    size = field.size + (kernel - 1) * _across(arguments.get("dilation", 1)) * field.stride
    return Field(size, field.stride * _across(arguments.get("stride") or default_stride))


def _tensors(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class _Fields(TorchFunctionMode):
    """Gives a field to every tensor that is made from the image."""

    def __init__(self, image: Tensor) -> None:
        super().__init__()
        self.fields = {image: Field(1, 1)}

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        read = [self.fields[tensor] for tensor in _tensors((args, kwargs)) if tensor in self.fields]
        if not read:
            return result
        field = Field(max(one.size for one in read), max(one.stride for one in read))
        if func in _ARGUMENTS:
            field = _after_window(field, func, dict(zip(_ARGUMENTS[func], args, strict=False)) | kwargs)
        elif func.__name__ in _GLOBAL or (func.__name__ == "mean" and result.shape[2:] != args[0].shape[2:]):
            field = field._replace(size=math.inf)
        self.fields.update(dict.fromkeys(_tensors(result), field))
        return result


@torch.no_grad()
def trace_fields(network: Callable[[Tensor], object]) -> list[Field]:
    """The horizontal field of each map that `network` returns."""
    image = torch.zeros(1, 3, 64, 64)
    with _Fields(image) as mode:
        maps = network(image)
    return [mode.fields[one] for one in _tensors(maps)]


def fields_of(name: str, cfg: Config) -> dict[str, Field]:
    """The fields of the backbone in this config, by a name for each of its maps."""
    init_default_scope("mmdet")
    settings = deployed_config(cfg.to_dict()["model"])["backbone"]
    backbone = MODELS.build({**settings, "init_cfg": None})  # no weights are needed
    backbone.eval()
    fields = trace_fields(backbone)
    if any(math.isinf(field.size) for field in fields):
        raise NotApplicable(
            f"{cfg.filename}: each cell of its backbone sees the whole image, so it has no receptive field"
        )
    if len(fields) == 1:
        return {name: fields[0]}
    return {f"{name}, stride {field.stride:g}": field for field in fields}
