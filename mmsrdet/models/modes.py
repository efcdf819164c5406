"""Running a module in an unusual way for the length of one call."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from torch import Tensor, nn


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Hold batch-norm statistics still, which `no_grad` does not, and put every mode back afterwards."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


@contextmanager
def recording(layer: nn.Module) -> Iterator[list[Tensor]]:
    """Collect what `layer` returns within the block."""
    outputs: list[Tensor] = []
    with layer.register_forward_hook(lambda _, __, output: outputs.append(output)):
        yield outputs


class _Reached(Exception):
    pass


def _stop(*_: object) -> None:
    raise _Reached


def run_up_to(module: nn.Module, layer: nn.Module, inputs: Tensor) -> Tensor:
    """The output of `layer` inside `module`, with nothing after it computed."""
    with recording(layer) as outputs, layer.register_forward_hook(_stop), suppress(_Reached):
        module(inputs)
    return outputs[0]
