"""Mixed precision: bfloat16, or float16 on a GPU that lacks it, and boxes and losses always in float32."""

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

from ..compat import has_compiled_ops
from ..errors import InputError


def _suits_bfloat16() -> bool:
    """Whether the device has instructions for it. The CUDA kernels of a compiled mmcv do not take it."""
    if get_device() == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False) and not has_compiled_ops()
    return get_device() == "cpu" and torch.cpu._is_avx512_bf16_supported()


def is_mixed(precision: str) -> bool:
    """With "auto", only on a device that suits bfloat16."""
    if precision not in ("auto", "mixed", "float32"):
        raise InputError(f"precision is {precision!r}; choose 'auto', 'mixed' or 'float32'")
    return _suits_bfloat16() if precision == "auto" else precision == "mixed"


@OPTIM_WRAPPERS.register_module(name=["BFloat16AmpOptimWrapper", "CpuAmpOptimWrapper"])
class BFloat16AmpOptimWrapper(OptimWrapper):
    """Runs the forward pass under bfloat16 autocast, which needs no loss scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast(get_device(), torch.bfloat16):
            yield


def mixed_optim_wrapper(cfg: dict) -> dict:
    """On a GPU, a config's own `AmpOptimWrapper` or `loss_scale` is kept."""
    asks_for_scaling = cfg.get("type") == "AmpOptimWrapper" or "loss_scale" in cfg
    if get_device() != "cpu" and (asks_for_scaling or not _suits_bfloat16()):
        return {"loss_scale": "dynamic", **cfg, "type": "AmpOptimWrapper"}
    shared = {key: value for key, value in cfg.items() if key not in ("loss_scale", "dtype")}
    return shared | {"type": "BFloat16AmpOptimWrapper"}


def _widen(tree: Any) -> Any:
    return tree_map_only(Tensor, lambda t: t.float() if t.is_floating_point() else t, tree)


def keep_boxes_in_float32(model: nn.Module) -> None:
    """mmdet casts RoIs to the type of the feature maps, and bfloat16 has no odd number above 256."""
    for module in model.modules():
        if isinstance(module, BaseRoIExtractor):
            module.register_forward_pre_hook(lambda _, inputs: _widen(inputs))
        elif isinstance(module, BaseDenseHead | BBoxHead):
            module.register_forward_hook(lambda _, __, outputs: _widen(outputs))
