import csv
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import tool
from made_data import make
from PIL import Image

from mmsrdet.analysis.benchmark import benchmark_rows
from mmsrdet.analysis.data_speed import reading_rows, scoring_rows
from mmsrdet.analysis.probe import feature_rows, proposal_rows
from mmsrdet.analysis.side_by_side import draw_side_by_side
from mmsrdet.analysis.tables import FORMATS
from mmsrdet.datasets.records import Labels
from mmsrdet.errors import InputError
from mmsrdet.evaluation.boxes import Detections, Truth
from mmsrdet.evaluation.coco import score_coco
from mmsrdet.files import read_json, write_json
from mmsrdet.run_folder import RunFolder


@pytest.fixture
def run_that_finds(base_run, tmp_path):
    """A copy of a run whose detections are the truth, or nothing."""

    def made(name, everything):
        run = RunFolder(shutil.copytree(base_run.path, tmp_path / name))
        labels = Labels.from_data(read_json(run.truth), "")
        truth = Truth.of(labels)
        found = Detections(truth.image, truth.label, truth.boxes, np.ones(len(truth)))[np.full(len(truth), everything)]
        write_json(run.results, found.as_coco(labels))
        write_json(run.metrics_file, score_coco(labels, found))
        return run

    return made


def test_seeds_share_a_row_and_changes_have_intervals(run_that_finds):
    runs = [
        run_that_finds(*args) for args in [("none", False), ("all", True), ("mix_seed0", True), ("mix_seed1", False)]
    ]
    assert benchmark_rows(runs, baseline=runs[0], columns=["AP", "AP_l"]) == [
        ["Run", "AP", "AP_l", "ΔAP (95%)"],
        ["none", "0.0", "n/a", ""],
        ["all", "100.0", "n/a", "+100.0 (+100.0, +100.0)"],
        ["mix", "50.0 ± 70.7", "n/a", "+50.0 (+50.0, +50.0)"],
    ]


def test_runs_scored_on_different_data_are_refused(run_that_finds):
    first, second = run_that_finds("a", True), run_that_finds("b", True)
    labels = Labels.from_data(read_json(second.truth), "")
    write_json(second.truth, replace(labels, records=labels.records[1:]).as_data())
    with pytest.raises(InputError, match="scored on different data"):
        benchmark_rows([first, second])


def test_the_command_prints_by_size_and_class(run_that_finds):
    done = tool("benchmark_table", run_that_finds("all", True).path, "--format", "csv", "--per-class", "AP_s")
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert list(row)[:7] == ["Run", "AP", "AP_50", "AP_s", "AP_m", "AP_l", "AP_s/limit_30"] and row["AP_s"] == "100.0"


def test_names_stay_text_in_every_format():
    rows = [["Run", "AP"], ["=a|b_c & 5%\n*x*", "-1.5"]]
    assert FORMATS["markdown"](rows).splitlines()[2] == r"| =a\|b_c \& 5% \*x\* | -1.5 |"
    assert FORMATS["latex"](rows).splitlines()[4] == r"=a\textbar{}b\_c \& 5\% *x* & -1.5 \\"
    assert list(csv.reader(io.StringIO(FORMATS["csv"](rows))))[1] == ["'=a|b_c & 5%\n*x*", "-1.5"]


def test_hits_are_green_and_misses_blue(run_that_finds, tmp_path):
    (path,) = draw_side_by_side([run_that_finds("all", True), run_that_finds("none", False)], tmp_path / "out", count=1)
    hits, misses, _ = np.array_split(np.array(Image.open(path).convert("RGB"), int)[:-60], 3, axis=1)
    green, blue = (0x00, 0xE0, 0x40), (0x20, 0x80, 0xFF)
    assert [(abs(panel - colour) < 30).all(2).sum() > 50 for panel in (hits, misses) for colour in (green, blue)] == [
        1,
        0,
        0,
        1,
    ]


def test_the_probe_puts_the_exact_target_nearer_than_the_naive_one(base_run):
    distances = {row[0]: float(row[1]) for row in feature_rows(base_run, None)[1:]}
    assert 0 == distances["F½"] < distances["T¹, exact"] < distances["T¹, naive"]
    assert all(0 <= float(cell) <= 100 for cell in proposal_rows([base_run], None)[1][1:])


def test_the_dataset_report_counts_what_training_would_use(tmp_path):
    objects = {"a": [("cat", 0, 0, 10, 10), ("cat", 8, 8, 56, 56), ("dog", 5, 5, 5, 9)], "b": []}
    data, images = make("coco", tmp_path, objects)
    done = tool("dataset_report", data, "--json", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (done.returncode, report["images"], report["boxes"], report["per_class"]) == (0, 2, 2, dict(cat=2, dog=0))
    assert [row["boxes"] for row in report["by_size"].values()] == [1, 0, 1, 0, 2]
    assert [row["anchor_reach"]["base"] for row in report["by_size"].values()] == [0, None, 1, None, 0.5]
    assert "1 boxes of zero size" in done.stdout and Image.open(tmp_path / "report_sizes.png").width > 500

    (images / "b.png").unlink()
    done = tool("dataset_report", data, cwd=tmp_path)
    assert done.returncode == 1 and "2 images" in done.stdout and "b.png: the image is missing" in done.stderr


def test_the_data_benchmarks_compare_like_with_like():
    _, theirs, ours = scoring_rows(5)
    assert ours[-1] == theirs[-1] and float(ours[-1]) > 0
    assert [len(row) for row in reading_rows([3])] == [4, 4]
