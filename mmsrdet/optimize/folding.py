"""Folding batch norm into the convolution before it, for inference."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


def replace_modules(root: nn.Module, new: Callable[[Any], nn.Module | None]) -> None:
    """Put `new(module)` in each module's place, unless it is None."""
    for parent in list(root.modules()):
        for name, child in parent.named_children():
            if (replacement := new(child)) is not None:
                setattr(parent, name, replacement)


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


def _is_plain(conv: nn.Module) -> bool:
    """Not a subclass that makes something else of its weight, such as a standardised one."""
    usual = type(conv).forward is nn.Conv2d.forward or type(conv).__module__ == "mmcv.cnn.bricks.wrappers"
    return isinstance(conv, nn.Conv2d) and usual


def _densified(conv: Any) -> nn.Module | None:
    if not hasattr(conv, "dense_weight"):
        return None
    plain = nn.Conv2d(conv.in_channels, conv.out_channels, 1, bias=False)
    plain.weight = nn.Parameter(conv.dense_weight())
    return plain


@torch.no_grad()
def fold_batch_norm(model: nn.Module, probe: Callable[[], object]) -> None:
    """`probe` runs `model`. A pair is folded if each half ran once and nothing else read the convolution's output."""
    replace_modules(model, _densified)
    inputs: dict[Any, list[Tensor]] = {}
    outputs: dict[Any, list[Tensor]] = {}
    with ExitStack() as stack:
        for module in model.modules():
            if _is_plain(module):
                hook = module.register_forward_hook(lambda conv, _, out: outputs.setdefault(conv, []).append(out))
            elif type(module) in (nn.BatchNorm2d, nn.SyncBatchNorm) and module.track_running_stats:
                hook = module.register_forward_pre_hook(lambda norm, args: inputs.setdefault(norm, []).append(args[0]))
            else:
                continue
            stack.enter_context(hook)
        readers = stack.enter_context(_Readers())
        probe()
    makers = {made[0]: conv for conv, made in outputs.items() if len(made) == 1 and readers.counts[made[0]] == 1}
    pairs = {norm: makers[seen[0]] for norm, seen in inputs.items() if len(seen) == 1 and seen[0] in makers}
    for norm, conv in pairs.items():
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
    replace_modules(model, lambda module: nn.Identity() if module in pairs else None)
