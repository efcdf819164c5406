import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import variant
from in_process import printed_by
from made_data import write
from PIL import Image

from mmsrdet.benchmarks.quick_costs import quick_costs
from mmsrdet.errors import InputError
from mmsrdet.evaluation.diagnosis import fates_of
from mmsrdet.files import read_json, write_json
from mmsrdet.reports.costs import Cost, Size, latency_heading, with_costs
from mmsrdet.reports.errors_report import diagnose
from mmsrdet.reports.outcome import outcomes_of
from mmsrdet.reports.paper_sections import fields_section
from mmsrdet.reports.proposals import proposals_of
from mmsrdet.reports.report import write_report
from mmsrdet.reports.results import results_of

NAME = "<b>$a_^$ & co"
PROBE = """<script>onload = () => { document.title = JSON.stringify([
    document.images.length, [...document.images].filter(image => image.naturalWidth > 300).length,
    document.querySelectorAll("b").length, document.documentElement.scrollWidth <= innerWidth,
    chosen(), (document.getElementById("run1").click(), chosen())]) }
const chosen = () => [...new Set([...document.querySelectorAll(".run")].filter(run => run.offsetHeight)
    .map(run => run.className))].join()</script>"""


@pytest.fixture(scope="module")
def page(base_run, sr_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    runs = [variant(base_run, folder / "base", {}), variant(sr_run, folder / NAME, {})]
    write_json(runs[0].metrics_file, runs[0].metrics() | {"coco/bbox_mAP": 0.9})
    Image.new("RGB", (400, 30)).save(runs[1].curves)
    assert write_report(runs, folder / "report.html") == []
    return (folder / "report.html").read_text()


def test_the_page_is_whole_and_a_browser_shows_every_picture(page, tmp_path):
    titles = ["Thresholds", "Mistakes", "Worst images", "Accuracy", "Training", "Figures from the papers"]
    assert re.findall(r"<h2[^>]*>(.*?)</h2>", page) == titles
    assert page.index("How good is it?") < page.index("Where does it fail?") < page.index("<h2")
    assert "&lt;b&gt;$a_^$ &amp; co" in page and NAME not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    file = write(tmp_path / "page.html", page.replace("</body>", f"{PROBE}</body>"))
    shown = subprocess.run([browser, *flags, file.as_uri()], capture_output=True, text=True, timeout=120).stdout
    assert re.search("<title>(.*?)</title>", shown)[1] == '[11,11,0,true,"run run0","run run1"]'


def test_without_the_images_the_rest_is_kept_and_other_files_are_safe(base_run, tmp_path):
    run = variant(base_run, tmp_path / "run", {"val_dataloader.dataset.data_root": str(tmp_path / "gone")})
    problems = write_report([run], tmp_path / "report.html", timer=quick_costs)
    left_out = ["Speed", "Worst images", "Detections beside the truth", "Features"]
    assert [problem.partition(":")[0] for problem in problems] == left_out
    assert "Confusion matrix" in (tmp_path / "report.html").read_text() and all(
        "gone" in problem for problem in problems
    )
    with pytest.raises(InputError, match="would be overwritten"):
        write_report([run], write(tmp_path / "mine.html", "mine"))


def test_a_backbone_that_sees_the_whole_image_is_no_fault_of_the_report(base_run, tmp_path):
    context = [dict(cfg=dict(type="ContextBlock", ratio=0.5, pooling_type="avg"), position="after_conv3")]
    wide = {"model.backbone": dict(_delete_=True, type="ResNet", depth=50, base_channels=4, plugins=context)}
    (text,) = fields_section(dict(run=variant(base_run, tmp_path / "run", wide)))
    assert "each cell of its backbone sees the whole image" in text


def test_the_diagnosis_command(run_that_finds, tmp_path):
    run = run_that_finds("all", True)
    printed = printed_by(
        "diagnose", run.path, "--group", "limits", "limit_30", "limit_5", "--format", "csv", "--out", tmp_path / "out"
    )
    head, everything, limits = (line.split(",") for line in printed.splitlines()[:3])
    assert head[3] == "Found" and everything[2] == everything[3] and limits[0] == "limits"
    assert len(list(tmp_path.glob("out/*.png"))) == 3


def test_latencies_from_two_runtimes_say_so(run_that_finds, tmp_path):
    runs = [run_that_finds(name, True) for name in ("quick", "slow")]
    costs = dict(quick=Cost("onnx", Size(1, 1), 0.002, 1), slow=Cost("torch", Size(1, 1), 0.004, 0.5))
    write_report(runs, tmp_path / "page.html", timer=lambda _: costs, shown="slow")
    page = (tmp_path / "page.html").read_text()
    assert "<td>4.0</td><td>PyTorch</td>" in page and 'id="run1" checked' in page and 'id="run0" checked' not in page
    assert latency_heading(with_costs(results_of(runs), costs)) == "Latency (ms)"


def test_the_report_command_times_the_run_and_takes_one_threshold(detecting_run, tmp_path):
    printed_by("report", detecting_run.path, "--out", tmp_path / "page.html", "--score-thr", 0.25)
    page = (tmp_path / "page.html").read_text()
    assert re.search(r"How fast is it\?</a><strong>[\d.]+ ms an image", page) and "6 images of about 64×64 px" in page
    assert "Scores from 0.25" in page and page.count("<td>0.250</td>") == 2


def test_diagnosis_is_at_the_runs_own_thresholds_and_reads_proposals_only_where_they_matter(detecting_run, tmp_path):
    run = variant(detecting_run, tmp_path / "run", {})
    write_json(run.results, [one for one in read_json(run.results) if one["image_id"] != 7])
    write_json(run.thresholds_file, dict(square=1.0, disc=1.0))
    objects = len(read_json(run.truth)["images"][6]["boxes"])
    (own,), (low,) = (diagnose([run], score_thr=score_thr).values() for score_thr in (None, 0.0))
    assert own["all"].fates[0] == 0 and low["all"].fates[0] > 0.8 * low["all"].objects

    (outcome,) = outcomes_of([run], "").values()
    without = np.bincount(fates_of(outcome.matching, outcome.shown), minlength=5)
    assert 6 in (images := proposals_of(outcome).image) and len(set(images)) < 20
    assert own["all"].fates[4] <= without[4] - objects
