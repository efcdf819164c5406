"""Whether a run can teach on some data."""

from collections.abc import Sequence

from ..datasets.decoding import Bands
from ..errors import InputError
from .folder import RunFolder

_LISTED = 12


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_LISTED])) + ", ..." * (len(names) > _LISTED)


def check_knows_classes(teacher: RunFolder, classes: Sequence[str]) -> None:
    """The teacher may have more classes, and in any order."""
    known = list(teacher.classes())
    if unknown := [name for name in classes if name not in known]:
        raise InputError(
            f"{teacher.path}: the teacher does not know {_listed(unknown)}; its classes are {_listed(known)}. "
            "Train it on this data first, with `new_config DATA --from RUN`"
        )


def check_same_bands(teacher: RunFolder, bands: Bands | None) -> None:
    """The teacher sees the student's pixels, so both must make them of the same bands."""
    theirs, ours = (" ".join(map(str, one or (1, 2, 3))) for one in (teacher.decoding().bands, bands))
    if theirs != ours:
        raise InputError(f"{teacher.path}: the teacher was trained on --bands {theirs}, and the student has {ours}")
