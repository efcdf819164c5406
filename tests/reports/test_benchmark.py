import csv
import io
import json
from dataclasses import replace

import pytest
from helpers import tool, variant
from made_data import make
from PIL import Image

from mmsrdet.benchmarks.data_speed import reading_rows, scoring_rows
from mmsrdet.benchmarks.probe import feature_rows, proposal_rows
from mmsrdet.datasets.records import Labels
from mmsrdet.errors import InputError
from mmsrdet.evaluation.protocols import PROTOCOLS
from mmsrdet.evaluation.results import read_results
from mmsrdet.files import read_json, write_json
from mmsrdet.reports.comparison import benchmark_rows
from mmsrdet.reports.tables import FORMATS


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


def test_the_share_of_the_gap_that_is_closed(run_that_finds):
    teacher, alone, *taught = (
        run_that_finds(*a) for a in [("t", True), ("s", False), ("i_seed0", True), ("i_seed1", False)]
    )
    rows = benchmark_rows(taught, baseline=alone, teacher=teacher, columns=["AP"])
    assert [(row[0], row[-1]) for row in rows] == [("Run", "Gap closed (AP)"), ("t", ""), ("s", ""), ("i", "50%")]


def scored_by(protocol, run):
    labels = Labels.from_data(read_json(run.truth), "")
    write_json(run.metrics_file, PROTOCOLS[protocol](labels, read_results(run.results, labels)))
    return run


@pytest.mark.parametrize(
    ("layout", "columns", "heading", "row", "figure"),
    [
        ("coco", 12, "AP_s", "ResNet-50 + SR on val", "10.0"),
        ("tt100k", 12, "small_f1", "ResNet-50 + SR (", "82.2"),
        ("voc", 4 + 5, "mAP", "ResNet-101 + SR (", "80.6"),
        ("kitti", 5 * 3 + 1, "mAP11", "ShuffleDet 0.25× imitated", "52.4"),
    ],
)
def test_the_papers_layouts_with_intervals_and_published_rows(run_that_finds, layout, columns, heading, row, figure):
    none, every = (scored_by(layout, run_that_finds(*args)) for args in [("none", False), ("all", True)])
    head, _, ours, *theirs = benchmark_rows([none, every], baseline=none, layout=layout, with_published=True)
    assert len([name for name in head[1:] if "Δ" not in name]) == columns
    assert (ours[head.index(heading)], ours[-1]) == ("100.0", "+100.0 (+100.0, +100.0)")
    assert all("(published: " in one[0] and one[-1] == "" for one in theirs)
    assert [one[head.index(heading)] for one in theirs if one[0].startswith(row)] == [figure]


def test_tt100k_by_class_has_three_rows_for_a_run(run_that_finds):
    head, *rows = benchmark_rows([scored_by("tt100k", run_that_finds("none", False))], layout="tt100k-classes")
    assert head[2:4] == ["limit_30", "limit_5"]
    assert [row[:3] for row in rows] == [["none", "R", "0.0"], ["none", "A", "n/a"], ["none", "F", "0.0"]]
    with pytest.raises(InputError, match="scored by the voc protocol"):
        benchmark_rows([run_that_finds("coco", True)], layout="voc")


def test_runs_that_saved_no_truth_are_compared_by_the_data_that_they_name(base_run, tmp_path):
    same, other = (
        variant(base_run, tmp_path / "a", {}),
        variant(base_run, tmp_path / "b", {"val_dataloader.dataset.split": "x"}),
    )
    same.truth.unlink()
    assert len(benchmark_rows([base_run, same])) == 3
    with pytest.raises(InputError, match="scored on different data"):
        benchmark_rows([same, other])


def test_names_stay_text_in_every_format():
    rows = [["Run", "AP"], ["=a|b_c & 5%\n*x*", "-1.5"]]
    assert FORMATS["markdown"](rows).splitlines()[2] == r"| =a\|b_c \& 5% \*x\* | -1.5 |"
    assert FORMATS["latex"](rows).splitlines()[4] == r"=a\textbar{}b\_c \& 5\% *x* & -1.5 \\"
    assert list(csv.reader(io.StringIO(FORMATS["csv"](rows))))[1] == ["'=a|b_c & 5%\n*x*", "-1.5"]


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
