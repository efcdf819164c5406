"""Mixed precision: float16 on CUDA, bfloat16 on the CPU, and boxes and losses always in float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models import BaseRoIExtractor, BBoxHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.registry import OPTIM_WRAPPERS
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..errors import InputError


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def is_mixed(precision: str) -> bool:
    """With "auto", only on a CPU that has bfloat16 instructions, where it is about twice as fast."""
    if precision not in ("auto", "mixed", "float32"):
        raise InputError(f"precision is {precision!r}; choose 'auto', 'mixed' or 'float32'")
    if precision == "auto":
        return get_device() == "cpu" and has_fast_bfloat16(torch.device("cpu"))
    return precision == "mixed"


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Runs the forward pass under bfloat16 autocast, which needs no loss scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def mixed_optim_wrapper(cfg: dict) -> dict:
    if get_device() == "cpu":
        return {**{key: value for key, value in cfg.items() if key != "loss_scale"}, "type": "CpuAmpOptimWrapper"}
    return {"loss_scale": "dynamic", **cfg, "type": "AmpOptimWrapper"}


def _widen(tree: Any) -> Any:
    return tree_map_only(Tensor, lambda t: t.float() if t.is_floating_point() else t, tree)


def keep_boxes_in_float32(model: nn.Module) -> None:
    """mmdet casts RoIs to the type of the feature maps, and bfloat16 has no odd number above 256."""
    for module in model.modules():
        if isinstance(module, BaseRoIExtractor):
            module.register_forward_pre_hook(lambda _, inputs: _widen(inputs))
        elif isinstance(module, BaseDenseHead | BBoxHead):
            module.register_forward_hook(lambda _, __, outputs: _widen(outputs))
