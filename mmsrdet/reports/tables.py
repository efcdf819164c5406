"""Rows of text as a Markdown, LaTeX, CSV or HTML table. Every cell stays text, whatever it holds."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from html import escape

from ..errors import InputError
from ..files import FORMULA, PathLike, csv_table, read_text

Rows = Sequence[Sequence[str]]  # the first is the heading

_LATEX_ESCAPES = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "×": r"$\times$",
    "[": "{[}",
    "]": "{]}",
}
# An underscore inside a word starts no emphasis, and reads better without a backslash.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*|<>\[\]~&$]|(?<![^\W_])_|_(?![^\W_])")


def percent_cell(fraction: float | None) -> str:
    return "n/a" if fraction is None or math.isnan(fraction) else f"{100 * fraction:.1f}"


def rows_of_cells(cells: Sequence[Mapping[str, str]]) -> list[list[str]]:
    """From each row's cells by their headings."""
    headings = list(cells[0])
    return [headings, *([row[heading] for heading in headings] for row in cells)]


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def markdown_table(rows: Rows) -> str:
    """The first column is set to the left, and the others to the right."""
    head, *body = ([_MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(cell)) for cell in row] for row in rows)
    first_width, *widths = (max(3, *map(len, column)) for column in zip(head, *body, strict=True))
    rule = ["-" * first_width, *("-" * (width - 1) + ":" for width in widths)]
    lines = []
    for first, *rest in [head, rule, *body]:
        cells = [first.ljust(first_width), *map(str.rjust, rest, widths, strict=True)]
        lines.append(f"| {' | '.join(cells)} |\n")
    return "".join(lines)


def latex_table(rows: Rows) -> str:
    escapes = str.maketrans(_LATEX_ESCAPES)
    head, *body = (" & ".join(_one_line(cell).translate(escapes) for cell in row) + r" \\" for row in rows)
    alignment = "l" + "r" * (len(rows[0]) - 1)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def read_csv(path: PathLike) -> list[list[str]]:
    """The rows that `csv_table` wrote, without any empty ones."""
    reader = csv.reader(io.StringIO(read_text(path)))
    rows: list[list[str]] = []
    try:
        for row in filter(any, reader):
            if rows and len(row) != len(rows[0]):
                raise csv.Error(f"has {len(row)} cells, and the heading has {len(rows[0])}")
            rows.append([cell.removeprefix("'") if FORMULA.match(cell) else cell for cell in row])
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}") from None
    if not rows or len(rows[0]) < 2:
        raise InputError(f"{path}: is not a table with commas between its columns")
    return rows


class Html(str):
    """Markup of ours, as against text."""


def as_html(text: str) -> str:
    return text if isinstance(text, Html) else escape(text)


def html_table(rows: Rows) -> Html:
    def line(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{as_html(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return Html(f'<div class="table"><table>{line(rows[0], "th")}{body}</table></div>')


FORMATS = {"markdown": markdown_table, "latex": latex_table, "csv": csv_table}
