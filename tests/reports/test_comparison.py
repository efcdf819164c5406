import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from helpers import variant
from in_process import printed_by

from mmsrdet.errors import InputError
from mmsrdet.evaluation.protocols import PROTOCOLS
from mmsrdet.evaluation.results import read_results
from mmsrdet.files import write_json
from mmsrdet.reports.comparison import benchmark_rows
from mmsrdet.reports.costs import Cost, Size, with_costs
from mmsrdet.reports.intervals import Draws
from mmsrdet.reports.results import Result, results_of
from mmsrdet.reports.run_sets import saved_truth
from mmsrdet.reports.trade_off import trade_off_figure

AP = "coco/bbox_mAP"


def test_seeds_share_a_row_and_changes_have_intervals(run_that_finds):
    finds = dict(none=False, all=True, mix_seed0=True, mix_seed1=False)
    results = results_of([run_that_finds(*item) for item in finds.items()])
    assert benchmark_rows(results, baseline="none", columns=["AP", "AP_l"]) == [
        ["Run", "AP", "AP_l", "ΔAP (95%)"],
        ["none", "0.0", "n/a", ""],
        ["all", "100.0", "n/a", "+100.0 (+100.0, +100.0)"],
        ["mix", "50.0 ± 70.7", "n/a", "+50.0 (+50.0, +50.0)"],
    ]


def drawn(name, seed, figure, draws, resamples="same"):
    return Result(name, seed, {AP: figure}, name, draws=lambda: Draws(resamples, {AP: np.asarray(draws)}))


def test_an_interval_is_of_the_paired_difference_between_means_over_seeds():
    shared, step = np.random.default_rng(0).normal(40, 9, 201), np.arange(201) / 10
    results = [drawn("a", "", 40.0, shared), drawn("b", "0", 42.0, shared), drawn("b", "1", 52.0, shared + 2 * step)]
    assert benchmark_rows(results, baseline="a")[2] == ["b", "47.0 ± 7.1", "+7.0 (+0.5, +19.5)"]
    with pytest.raises(InputError, match="resampled differently"):
        benchmark_rows([*results, drawn("c", "", 1.0, shared, "other")], baseline="a")
    with pytest.raises(InputError, match="--baseline z: is neither a run folder nor a row; the rows are a, b"):
        benchmark_rows(results, baseline="z")


def test_the_share_of_the_gap_that_is_closed():
    results = [drawn(name, "", figure, [0]) for name, figure in dict(teacher=50.0, alone=30.0, taught=37.0).items()]
    rows = benchmark_rows(results, baseline="alone", teacher="teacher")
    assert [row[-1] for row in rows] == ["Gap closed (AP)", "", "", "35%"]


def test_only_latencies_of_the_latest_timing_run_are_shown_and_plotted():
    earlier = {"Latency (ms)": "1.0", "GFLOPs": "7.0", "timed": "2020-01-01"}
    results = [drawn(name, "", figure, [0]).with_notes(earlier) for name, figure in dict(a=10.0, b=20.0).items()]
    results = with_costs(results, dict(b=Cost("onnx", Size(2_500_000, None), 0.0123, 1.0)))
    assert benchmark_rows(results) == [
        ["Run", "AP", "ONNX latency (ms)", "GFLOPs", "Parameters (M)"],
        ["a", "10.0", "", "7.0", ""],
        ["b", "20.0", "12.3", "n/a", "2.50"],
    ]
    (axes,) = trade_off_figure(results).axes
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[12.3, 20.0]]]


def test_runs_scored_on_different_data_are_refused(run_that_finds):
    first, second = run_that_finds("a", True), run_that_finds("b", True)
    labels = saved_truth(second)
    write_json(second.truth, replace(labels, records=labels.records[1:]).as_data())
    with pytest.raises(InputError, match="scored on different data"):
        results_of([first, second])


def test_runs_that_saved_no_truth_are_compared_by_the_data_that_they_name(base_run, tmp_path):
    same = variant(base_run, tmp_path / "a", {})
    other = variant(base_run, tmp_path / "b", {"val_dataloader.dataset.split": "x"})
    same.truth.unlink()
    _, first, second = benchmark_rows(results_of([base_run, same]))
    assert first[1:] == second[1:]
    with pytest.raises(InputError, match="scored on different data"):
        results_of([same, other])


def test_the_command_prints_by_size_and_class_with_an_unlisted_baseline(run_that_finds):
    runs = run_that_finds("all", True).path, "--baseline", run_that_finds("none", False).path
    printed = printed_by("benchmark_table", *runs, "--format", "csv", "--per-class", "AP_s")
    none, every = csv.DictReader(io.StringIO(printed))
    assert list(every)[:7] == ["Run", "AP", "AP_50", "AP_s", "AP_m", "AP_l", "AP_s/limit_30"]
    assert (none["Run"], every["AP_s"], every["ΔAP_s (95%)"]) == ("none", "100.0", "'+100.0 (+100.0, +100.0)")


def scored_by(protocol, run):
    labels = saved_truth(run)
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
    results = results_of([scored_by(layout, run_that_finds(*args)) for args in [("none", False), ("all", True)]])
    head, _, ours, *theirs = benchmark_rows(results, baseline="none", layout=layout, with_published=True)
    assert len([name for name in head[1:] if "Δ" not in name]) == columns
    assert (ours[head.index(heading)], ours[-1]) == ("100.0", "+100.0 (+100.0, +100.0)")
    assert all("(published: " in one[0] and one[-1] == "" for one in theirs)
    assert [one[head.index(heading)] for one in theirs if one[0].startswith(row)] == [figure]


@pytest.mark.parametrize(
    ("protocol", "changes"), dict(visdrone=["AP", "AP_s"], dota=["mAP", "mAP_s"], aitod=["AP", "AP_t"]).items()
)
def test_the_aerial_protocols_have_their_columns_and_intervals(run_that_finds, protocol, changes):
    results = results_of([scored_by(protocol, run_that_finds(*args)) for args in [("none", False), ("all", True)]])
    head, _, ours = benchmark_rows(results, baseline="none")
    assert (head[1], head[-2:]) == (changes[0], [f"Δ{heading} (95%)" for heading in changes])
    assert (ours[1], ours[-2]) == ("100.0", "+100.0 (+100.0, +100.0)")


def test_tt100k_by_class_has_three_rows_for_a_run(run_that_finds):
    results = results_of([scored_by("tt100k", run_that_finds("none", False))])
    head, *rows = benchmark_rows(results, layout="tt100k-classes")
    assert head[2:4] == ["limit_30", "limit_5"]
    assert [row[:3] for row in rows] == [["none", "R", "0.0"], ["none", "A", "n/a"], ["none", "F", "0.0"]]
    with pytest.raises(InputError, match="scored by the voc protocol"):
        benchmark_rows(results, layout="voc")
