"""A JSON list that is whole on disk after every addition, so that a killed command loses nothing that it finished."""

import json
from collections.abc import Iterable
from pathlib import Path

from ..files import write_text

_END = b"\n]\n"


class ResultsFile:
    """An earlier file at `path` stays until the first rows are added."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.end = 0  # where `_END` starts

    def add(self, rows: Iterable[dict]) -> None:
        # Escapes keep the file valid UTF-8, even with a file name that is not.
        text = ",".join(f"\n{json.dumps(row, allow_nan=False)}" for row in rows).encode()
        if not self.end:
            write_text(self.path, "[" + _END.decode())
            self.end = 1
        if not text:
            return
        text = b"," + text if self.end > 1 else text
        with self.path.open("rb+", buffering=0) as file:
            file.seek(self.end)
            try:
                if file.write(text + _END) < len(text + _END):
                    raise OSError(f"{self.path}: there is no room on the disk")
            except BaseException:
                file.seek(self.end)
                file.write(_END)
                file.truncate()
                raise
        self.end += len(text)
