import re
import time

from mmsrdet import progress


def test_a_redirected_bar_is_plain_lines_and_short_work_shows_nothing(capsys, monkeypatch):
    assert list(progress.progress(range(3), "Quick")) == [0, 1, 2] and capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0.001)
    for _ in progress.progress(range(2), "Reading"):
        time.sleep(0.01)
    assert re.fullmatch(r"(Reading: [12]/2 \[[\d:<]+\]\n){2}", capsys.readouterr().err)
