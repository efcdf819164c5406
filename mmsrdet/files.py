"""Reading users' text files, and writing ours so that a failure leaves the old file whole."""

import csv
import io
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError

PathLike = str | os.PathLike[str]

# A spreadsheet would run such a cell as a formula, unless an apostrophe comes first.
FORMULA = re.compile(r"(?![+-]\d+\.\d+$)'*[=+\-@\t\r]")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def filling(folder: PathLike) -> Iterator[Path]:
    """Yield a temporary folder whose contents move into `folder`, which is new or empty, if the block succeeds."""
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial.", dir=folder) as partial:
        yield Path(partial)
        for path in sorted(Path(partial).iterdir()):
            path.rename(folder / path.name)


def write_text(path: PathLike, text: str) -> None:
    r"""As UTF-8. A file name's stray byte, which Python holds as a surrogate, becomes an escape such as `\udce9`.

    JSON and Python read that escape back as the same name.
    """
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: PathLike, value: object, *, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def csv_table(rows: Iterable[Iterable[str]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row in rows:
        writer.writerow("'" + cell if FORMULA.match(cell) else cell for cell in row)
    return out.getvalue()


def read_text(path: PathLike) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from None


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
