"""Results files, which keep a table's rows when the run folders are gone.

`NAME.csv` has a row for each run and seed. Its columns are `run`, `seed`, `labels`, the figures in percent under their
keys, and any notes. `NAME.draws.json` has each row's main figures on resampled images, from which intervals are made.
"""

import math
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock

from ..errors import InputError
from ..files import read_json, write_json, write_text
from ..outputs import check_output, json_with
from ..progress import progress
from .intervals import DRAW_DECIMALS, Draws
from .layouts import MAIN_FIGURES
from .results import Result, merged
from .run_sets import digest
from .tables import csv_table, read_csv

DRAWS_FORMAT = 1
_IDENTITY = ("run", "seed")
_KEY = re.compile(r"\w+/.+", re.DOTALL)
_MEAN_AND_SPREAD = re.compile(r"\d+(\.\d+)? ± \d+(\.\d+)?")

_SavedDraws = dict[str, dict[str, str]]  # by `_draws_key`: "resamples", and each figure's values with spaces between


def is_results_file(path: Path) -> bool:
    return set(_IDENTITY) <= set(read_csv(path)[0])


def _draws_file(path: Path) -> Path:
    return path.with_suffix(".draws.json")


def _draws_key(result: Result) -> str:
    """A row's main figures, by which its draws are still found if the row is renamed."""
    keys = [key for main in MAIN_FIGURES.values() for key in main]
    return " ".join(str(result.figures[key]) for key in keys if key in result.figures)


def _read_draws(path: Path) -> _SavedDraws:
    if not path.is_file():
        return {}
    if not json_with("draws_format", "rows")(path):
        raise InputError(f"{path}: is damaged, or is not the draws of a results file")
    saved = read_json(path)
    if saved["draws_format"] > DRAWS_FORMAT:
        raise InputError(f"{path}: written by a newer mmsrdet; upgrade to read it")
    return saved["rows"]


def _parse_draws(saved: Mapping[str, str]) -> Draws:
    figures = {key: np.array(text.split(), float) for key, text in saved.items() if key != "resamples"}
    return Draws(saved["resamples"], figures)


def _format_draws(draws: Draws) -> dict[str, str]:
    figures = {key: " ".join(f"{one:.{DRAW_DECIMALS}f}" for one in own) for key, own in draws.figures.items()}
    return {"resamples": draws.resamples, **figures}


def _parse_figure(text: str, place: str) -> float | str:
    if _MEAN_AND_SPREAD.fullmatch(text):
        return text
    try:
        return math.nan if text == "n/a" else float(text)
    except ValueError:
        raise InputError(f"{place} is {text!r}, which is not a number") from None


def _format_figure(figure: float | str) -> str:
    return "n/a" if isinstance(figure, float) and math.isnan(figure) else str(figure)


def read_results_file(path: Path) -> list[Result]:
    head, *rows = read_csv(path)
    if not set(_IDENTITY) <= set(head):
        raise InputError(f"{path}: is not a results file, as it lacks the columns run and seed")
    saved_draws = _read_draws(_draws_file(path))
    results = []
    for number, row in enumerate(rows, 2):
        source = f"{path}:{number}"
        cells = {column: cell for column, cell in zip(head, row, strict=True) if cell}
        name, seed, labels = (cells.pop(column, "") for column in (*_IDENTITY, "labels"))
        figures = {key: _parse_figure(cell, f"{source}: {key}") for key, cell in cells.items() if _KEY.fullmatch(key)}
        notes = {column: cell for column, cell in cells.items() if column not in figures}
        result = Result(name, seed, figures, source, labels, notes)
        if saved := saved_draws.get(_draws_key(result)):
            result = replace(result, draws=partial(_parse_draws, saved))
        results.append(result)
    return results


def _rows(results: Sequence[Result]) -> list[list[str]]:
    keys = list(dict.fromkeys(key for result in results for key in result.figures))
    notes = list(dict.fromkeys(["config", "data", *(column for result in results for column in result.notes)]))
    rows = [[*_IDENTITY, *notes, "labels", *keys]]
    for result in results:
        note_cells = [result.notes.get(column, "") for column in notes]
        figure_cells = [_format_figure(result.figures.get(key, "")) for key in keys]
        rows.append([result.name, result.seed, *note_cells, result.labels, *figure_cells])
    return rows


def check_note(column: str) -> None:
    if column == "labels" or not column or _KEY.fullmatch(column):
        raise InputError(f"--note: {column!r} cannot name a note, as a results file would read it as something else")


def with_earlier_rows(path: Path, results: Sequence[Result]) -> list[Result]:
    """The rows that the file would hold with these added. Raises if it cannot take them."""
    if path.suffix != ".csv":
        raise InputError(f"{path}: a results file's name must end in .csv")
    check_output(path, replaces=is_results_file)
    check_output(_draws_file(path), replaces=json_with("draws_format"))
    earlier = read_results_file(path) if path.is_file() and path.stat().st_size else []
    return merged([*earlier, *results])


def append_results(path: Path, results: Sequence[Result]) -> None:
    """Add the results, to a new file if need be. A row that is there already only gains their notes."""
    draws = {
        _draws_key(result): _format_draws(result.draws()) for result in progress(results, "Resampling") if result.draws
    }
    # Runs that finish together may append together.
    with FileLock(Path(tempfile.gettempdir(), f"mmsrdet-{digest(bytes(path.resolve()))}.lock")):
        rows = _rows(with_earlier_rows(path, results))
        if draws:
            every = _read_draws(_draws_file(path)) | draws
            write_json(_draws_file(path), dict(draws_format=DRAWS_FORMAT, rows=every), indent=1)
        write_text(path, csv_table(rows))
