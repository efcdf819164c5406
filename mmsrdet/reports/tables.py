"""Rows of text as a Markdown, LaTeX or CSV table. Every cell stays text, whatever it holds."""

import csv
import io
import re
from collections.abc import Sequence
from html import escape
from itertools import chain, repeat

Rows = Sequence[Sequence[str]]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "×": r"$\times$",
    "[": "{[}",
    "]": "{]}",
}
_LATEX |= {char: "\\" + char for char in "&%$#_{}"}


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _markdown(rows: Rows) -> str:
    # An underscore inside a word starts no emphasis, and reads better without a backslash.
    special = re.compile(r"[\\`*|<>\[\]~&$]|(?<![^\W_])_|_(?![^\W_])")
    cells = [[special.sub(r"\\\g<0>", _one_line(cell)) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _latex(rows: Rows) -> str:
    head, *body = (
        " & ".join(_one_line(cell).translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in rows
    )
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _csv(rows: Rows) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    formula = re.compile(r"(?![+-]\d+\.\d$)[=+\-@\t\r]")
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([["'" * bool(formula.match(c)) + c for c in row] for row in rows])
    return out.getvalue()


def html_table(rows: Rows) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, chain(["th"], repeat("td")), strict=False)
    )
    return f'<div class="table"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


FORMATS = {"markdown": _markdown, "latex": _latex, "csv": _csv}
