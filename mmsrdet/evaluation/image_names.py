"""Telling which labelled image a result is about."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from ..datasets.readers.finding import Endings, folded, parts_of
from ..datasets.readers.roles import role_of, roles_differ, split_folder
from ..datasets.records import Labels
from ..errors import raise_all

ImageKey = int | str
NOT_SCORED = -1


def _shared_parts(first: str, second: str) -> int:
    """How many names the two paths have in common at their ends."""
    pairs = zip(*(reversed(parts_of(folded(path))) for path in (first, second)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _by_path(labels: Labels, keys: set[str], others: Iterable[str], role: str | None) -> dict[str, int]:
    numbers = {record.path: number for number, record in enumerate(labels.records)}
    endings = Endings({*numbers, *others})
    matches = {key: sorted(path for path in endings.matches(key) if path in numbers) for key in sorted(keys)}
    folders_agree = any(_shared_parts(key, paths[0]) > 1 for key, paths in matches.items() if paths)

    def is_elsewhere(key: str, path: str) -> bool:
        """Whether a key that shares only the file's name is in another folder, rather than in a copy of ours."""
        folders = parts_of(key)[:-1]
        if not folders or _shared_parts(key, path) > 1:
            return False
        return folders_agree or roles_differ(role, role_of(split_folder(folders[-2:])))

    errors = []
    claims: dict[str, dict[str, int]] = defaultdict(dict)  # for each image, its keys and how well they match
    for key, paths in matches.items():
        if not paths or is_elsewhere(key, paths[0]):
            continue
        if len(paths) > 1:
            errors.append(f"image {key!r} could be {' or '.join(paths[:4])}")
        claims[paths[0]][key] = _shared_parts(key, paths[0])
    found = {key: NOT_SCORED for key in keys if endings.has_name(key)}
    for path, shared in claims.items():
        best = [key for key, count in shared.items() if count == max(shared.values())]
        if len(best) > 1:
            errors.append(f"both {best[0]!r} and {best[1]!r} could be {path}")
        found[best[0]] = numbers[path]
    raise_all("The results cannot be matched to images", errors)
    return found


def match_images(
    labels: Labels, keys: set[ImageKey], *, others: Iterable[str] = (), role: str | None = None
) -> dict[ImageKey, int]:
    """Each key's place among the records: by id, or else by the ending of its path.

    An integer also finds a stem such as "000012". A key that names no known image is left out.

    Args:
        others: the data set's other images. A key that names one is `NOT_SCORED`.
        role: that of the split that `labels` are, if it is known.
    """
    by_id = {str(record.id): number for number, record in enumerate(labels.records)}
    if all(str(key) in by_id for key in keys):
        return {key: by_id[str(key)] for key in keys}
    by_value = {int(key): number for key, number in by_id.items() if key.isdecimal()}
    found: dict[ImageKey, int] = {key: by_value[key] for key in keys if isinstance(key, int) and key in by_value}
    found |= {key: by_id[str(key)] for key in keys if str(key) in by_id}
    return found | _by_path(labels, {key for key in keys if isinstance(key, str)}, others, role)
