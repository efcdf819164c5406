"""For inference: folding batch norm into the convolution before it, and a mean gate into the one after it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ..models.backbones.mean_gate import MeanGate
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
            if is_plain_conv(module) or isinstance(module, MeanGate):
                stack.enter_context(module.register_forward_hook(lambda part, _, out: outputs[part].append(out)))
            if is_plain_conv(module) or _is_batch_norm(module):
                stack.enter_context(module.register_forward_pre_hook(lambda part, args: inputs[part].append(args[0])))
        readers = stack.enter_context(_Readers())
        probe()
    makers = {tuple(map(id, made)): part for part, made in outputs.items() if all(readers.counts[m] == 1 for m in made)}
    left: dict[nn.Module, nn.Module] = {}  # of each part that is folded
    for second, seen in inputs.items():
        first: Any = makers.get(tuple(map(id, seen)))
        if is_plain_conv(first) and _is_batch_norm(second):
            statistics = second.running_mean, second.running_var, second.eps, second.weight, second.bias
            first.weight, first.bias = fuse_conv_bn_weights(first.weight, first.bias, *statistics)
            left[second] = _after_norm(second)
        elif isinstance(first, MeanGate) and is_plain_conv(second) and second.groups == 1:
            second.weight.mul_(first.mean)
            left[first] = nn.Identity()
    replace_modules(model, left.get)
