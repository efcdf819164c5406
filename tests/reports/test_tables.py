import csv
import io

import pytest
from made_data import write

from mmsrdet.errors import InputError
from mmsrdet.reports.tables import FORMATS, read_csv

ROWS = [["Run", "AP"], ["=a|b_c & 5%\n*x*", "-1.5"]]


def test_names_stay_text_in_every_format():
    assert FORMATS["markdown"](ROWS).splitlines()[2] == r"| =a\|b_c \& 5% \*x\* | -1.5 |"
    assert FORMATS["latex"](ROWS).splitlines()[4] == r"=a\textbar{}b\_c \& 5\% *x* & -1.5 \\"
    assert list(csv.reader(io.StringIO(FORMATS["csv"](ROWS))))[1] == ["'=a|b_c & 5%\n*x*", "-1.5"]


def test_a_csv_table_reads_back_as_it_was_also_after_a_spreadsheet_has_saved_it(tmp_path):
    rows = [*ROWS, ["'=quoted", "+1.0 (-0.5, +2.5)"], ["'tis 蛾", ""]]
    assert read_csv(write(tmp_path / "a.csv", FORMATS["csv"](rows))) == rows
    (tmp_path / "b.csv").write_bytes(b"\xef\xbb\xbfRun,AP\r\na,1.5\r\n,\r\n")
    assert read_csv(tmp_path / "b.csv") == [["Run", "AP"], ["a", "1.5"]]


@pytest.mark.parametrize(
    ("text", "error"),
    [("", "is not a table"), ("Run;AP\na;1", "with commas"), ("Run,AP\na,1\nb", r"a\.csv:3: has 1 cells")],
)
def test_what_is_not_a_table_is_refused(tmp_path, text, error):
    with pytest.raises(InputError, match=error):
        read_csv(write(tmp_path / "a.csv", text))
