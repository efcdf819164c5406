import re
import sys
import time

from helpers import python

from mmsrdet import progress


def test_a_redirected_bar_is_plain_lines_and_short_work_shows_nothing(capsys, monkeypatch):
    assert list(progress.progress(range(3), "Quick")) == [0, 1, 2] and capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0.001)
    for _ in progress.progress(range(2), "Reading"):
        time.sleep(0.01)
    assert re.fullmatch(r"(Reading: [12]/2 \[[\d:<]+\]\n){2}", capsys.readouterr().err)


def test_a_bar_leaves_the_start_method_unset():
    code = "import multiprocessing as m, mmsrdet.progress as p; list(p.progress([1], '')); print(m.get_start_method(1))"
    assert python("-c", code).strip() == "None"


def test_a_notebook_gets_its_bar_with_the_printed_lines(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    with progress.progress_bar("Reading", 2) as bar:
        bar.refresh()
    printed, errors = capsys.readouterr()
    assert "\rReading:   0%|" in printed and not errors
