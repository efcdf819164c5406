"""Putting weights into modules strictly, where mmengine would only warn."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from .errors import InputError
from .files import PathLike


def first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more


def with_prefix(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The weights whose keys start with `prefix`, with it taken off."""
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def load_weights(
    module: nn.Module,
    state: Mapping[str, Tensor],
    source: PathLike,
    *,
    spare: tuple[str, ...] = (),
    optional: tuple[str, ...] = (),
) -> None:
    """Fill every weight of `module` from `state`, or raise an error that names `source`.

    Args:
        spare: prefixes of the keys that `state` may have and `module` lack. `("",)` allows any.
        optional: prefixes of the keys that `module` may have and `state` lack.
    """
    heading = f"{source} does not fit this {type(module).__name__}"
    try:
        missing, unexpected = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        mismatches = str(error).split("\n\t")[1:] or [str(error)]
        raise InputError(f"{heading}: {mismatches[0]} ({len(mismatches)} such weights)") from None
    faults = []
    if missing := [key for key in missing if not key.startswith(optional)]:
        faults.append(f"it lacks {first_few(missing)}")
    if unexpected := [key for key in unexpected if not key.startswith(spare)]:
        faults.append(f"it also has {first_few(unexpected)}")
    if faults:
        raise InputError(f"{heading}: {'; '.join(faults)}")
