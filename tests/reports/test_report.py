import os
import re
import shutil
import subprocess

import pytest
from helpers import variant
from in_process import printed_by
from made_data import write

from mmsrdet.benchmarks.speed import measure_rows
from mmsrdet.errors import InputError
from mmsrdet.reports import report
from mmsrdet.reports.report import write_report

NAME = "<b>$a_^$ & co"
PROBE = """<script>onload = () => { document.title = JSON.stringify([
    document.images.length, [...document.images].filter(image => image.naturalWidth > 300).length,
    document.querySelectorAll("b").length, document.documentElement.scrollWidth <= innerWidth]) }</script>"""


@pytest.fixture(scope="module")
def page(base_run, sr_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    runs = [variant(base_run, folder / "base", {}), variant(sr_run, folder / NAME, {})]
    assert write_report(runs, folder / "report.html") == []
    return (folder / "report.html").read_text()


def test_the_page_is_whole_and_a_browser_shows_every_picture(page, tmp_path):
    assert re.findall(r"<h2[^>]*>(.*?)</h2>", page) == [
        "Accuracy",
        "Errors",
        "Detections",
        "Receptive fields",
        "Features",
    ]
    assert "&lt;b&gt;$a_^$ &amp; co" in page and NAME not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    file = write(tmp_path / "page.html", page.replace("</body>", f"{PROBE}</body>"))
    shown = subprocess.run([browser, *flags, file.as_uri()], capture_output=True, text=True, timeout=120).stdout
    assert re.search("<title>(.*?)</title>", shown)[1] == "[10,10,0,true]"


def test_without_the_images_the_rest_is_kept_and_other_files_are_safe(base_run, tmp_path):
    run = variant(base_run, tmp_path / "run", {"val_dataloader.dataset.data_root": str(tmp_path / "gone")})
    problems = write_report([run], tmp_path / "report.html", timer=measure_rows)
    assert [problem.partition(":")[0] for problem in problems] == ["Speed", "Errors", "Detections", "Features"]
    assert "AP_s" in (tmp_path / "report.html").read_text() and all("gone" in problem for problem in problems)
    with pytest.raises(InputError, match="would be overwritten"):
        write_report([run], write(tmp_path / "mine.html", "mine"))


def test_a_backbone_that_sees_the_whole_image_is_no_fault_of_the_report(base_run, tmp_path):
    context = [dict(cfg=dict(type="ContextBlock", ratio=0.5, pooling_type="avg"), position="after_conv3")]
    wide = {"model.backbone": dict(_delete_=True, type="ResNet", depth=50, base_channels=4, plugins=context)}
    (text,) = report._fields([variant(base_run, tmp_path / "run", wide)])
    assert "each cell of its backbone sees the whole image" in text


def test_the_diagnosis_command(run_that_finds, tmp_path):
    run = run_that_finds("all", True)
    printed = printed_by(
        "diagnose", run.path, "--group", "limits", "limit_30", "limit_5", "--format", "csv", "--out", tmp_path / "out"
    )
    head, everything, limits = (line.split(",") for line in printed.splitlines()[:3])
    assert head[3] == "Found" and everything[2] == everything[3] and limits[0] == "limits"
    assert len(list(tmp_path.glob("out/*.png"))) == 3
