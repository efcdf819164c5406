"""Folding batch norm into the convolution before it, for inference."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ..models.layers import is_plain_conv, replace_modules


class _Readers(TorchFunctionMode):
    """Counts the operations that make a tensor out of each tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[Tensor] = Counter()

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            self.counts.update(leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor))
        return result


def _is_batch_norm(module: nn.Module) -> bool:
    """torch's, or timm's with its activation inside."""
    kind = type(module)
    from_timm = kind.__module__.startswith("timm.") and kind.__name__ in ("BatchNormAct2d", "SyncBatchNormAct")
    return (from_timm or kind in (nn.BatchNorm2d, nn.SyncBatchNorm)) and bool(module.track_running_stats)


def _after_norm(norm: nn.Module) -> nn.Module:
    """What is left of a batch norm once it is folded."""
    return getattr(norm, "act", nn.Identity())


@torch.no_grad()
def fold_batch_norm(model: nn.Module, probe: Callable[[], object]) -> None:
    """`probe` runs `model`. A pair is folded if each half only ever ran with the other, and nothing read between."""
    # A part may have a quicker form of its own, unless the model reads the maps within it.
    backbone: Any = getattr(model, "backbone", None)
    if hasattr(backbone, "streamline") and not hasattr(model, "extract_features"):
        backbone.streamline()
    inputs: dict[Any, list[Tensor]] = defaultdict(list)
    outputs: dict[Any, list[Tensor]] = defaultdict(list)
    with ExitStack() as stack:
        for module in model.modules():
            if is_plain_conv(module):
                stack.enter_context(module.register_forward_hook(lambda conv, _, out: outputs[conv].append(out)))
            elif _is_batch_norm(module):
                stack.enter_context(module.register_forward_pre_hook(lambda norm, args: inputs[norm].append(args[0])))
        readers = stack.enter_context(_Readers())
        probe()
    makers = {tuple(map(id, made)): conv for conv, made in outputs.items() if all(readers.counts[m] == 1 for m in made)}
    pairs = {norm: conv for norm, seen in inputs.items() if (conv := makers.get(tuple(map(id, seen))))}
    for norm, conv in pairs.items():
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
    replace_modules(model, lambda module: _after_norm(module) if module in pairs else None)
