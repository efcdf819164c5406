"""What a split is for, told from the name of its file or folder."""

import re
from collections.abc import Sequence

_ROLES = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def words_of(name: str) -> list[str]:
    """The runs of letters, in lower case. "TurnLeft_2" has "turn" and "left"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def role_of(name: str, *, exact: bool = False) -> str | None:
    """One of "train", "val", "trainval" and "test", or None.

    "Validation" and "train2017" are `exact`. "VisDrone2019-DET-test-dev" has other words too, and is not.
    """
    words = words_of(name)
    if exact:
        return _ROLES.get("".join(words))
    roles = {_ROLES[word] for word in words if word in _ROLES}
    if roles == {"train", "val"}:
        return "trainval"
    return roles.pop() if len(roles) == 1 else None


def split_folder(folders: Sequence[str], *, exact: bool = False) -> str:
    """The innermost of a path's folders that names a split, or ""."""
    return next((name for name in reversed(folders) if role_of(name, exact=exact)), "")


def roles_differ(first: str | None, second: str | None) -> bool:
    """Whether no image can belong to both."""
    if first is None or second is None or first == second:
        return False
    return "test" in (first, second) or "trainval" not in (first, second)
