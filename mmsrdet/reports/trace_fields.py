"""Following receptive fields through any network, by watching the operations that it calls."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.registry import init_default_scope
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ..errors import InputError
from ..models.training_model import deployed_config
from .receptive_field import Field

_ARGUMENTS: dict[Callable, tuple[str, ...]] = {
    F.conv2d: ("input", "weight", "bias", "stride", "padding", "dilation"),
    F.max_pool2d: ("input", "kernel_size", "stride", "padding", "dilation"),
    F.avg_pool2d: ("input", "kernel_size", "stride"),
}
# These can carry any cell to any other, as squeeze-and-excitation and attention do.
_GLOBAL = ("adaptive_avg_pool2d", "adaptive_max_pool2d", "group_norm", "matmul", "bmm", "scaled_dot_product_attention")


def _across(value: Any) -> int:
    return value if isinstance(value, int) else value[-1]


class _Fields(TorchFunctionMode):
    def __init__(self, image: Tensor) -> None:
        super().__init__()
        self.fields = {image: Field(1, 1)}

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        read = [self.fields[x] for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor) and x in self.fields]
        if read:
            size, stride = max(one.size for one in read), max(one.stride for one in read)
            if func in _ARGUMENTS:
                given = dict(zip(_ARGUMENTS[func], args, strict=False)) | (kwargs or {})
                kernel = _across(given["weight"].shape if func is F.conv2d else given["kernel_size"])
                size += (kernel - 1) * _across(given.get("dilation", 1)) * stride
                stride *= _across(given.get("stride") or (1 if func is F.conv2d else kernel))
            elif func.__name__ in _GLOBAL or (func.__name__ == "mean" and result.shape[2:] != args[0].shape[2:]):
                size = math.inf
            self.fields.update({x: Field(size, stride) for x in tree_leaves(result) if isinstance(x, Tensor)})
        return result


@torch.no_grad()
def trace_fields(network: Callable[[Tensor], Any]) -> list[Field]:
    """The horizontal field of each map that `network` returns."""
    image = torch.zeros(1, 3, 64, 64)
    with _Fields(image) as mode:
        maps = network(image)
    return [mode.fields[one] for one in tree_leaves(maps)]


def backbone_fields(cfg: Config) -> list[Field]:
    init_default_scope("mmdet")
    backbone = MODELS.build(deployed_config(cfg.to_dict()["model"])["backbone"])
    backbone.eval()
    fields = trace_fields(backbone)
    if any(math.isinf(field.size) for field in fields):
        raise InputError(
            f"{cfg.filename}: each cell of its backbone sees the whole image, so it has no receptive field"
        )
    return fields
