"""Results files, and the tables in the docs that are printed from them."""

import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers import ROOT
from in_process import printed_by
from made_data import write

from mmsrdet.errors import InputError
from mmsrdet.evaluation.coco import score_coco
from mmsrdet.evaluation.results import read_results
from mmsrdet.files import read_json, write_json
from mmsrdet.reports.result_files import append_results, read_results_file
from mmsrdet.reports.results import Result
from mmsrdet.reports.run_sets import saved_truth
from mmsrdet.reports.tables import read_csv
from mmsrdet.workflows.compare import Comparison, comparison_rows


def table(*sources, **options):
    return comparison_rows(Comparison([str(source) for source in sources], **options))


@pytest.fixture
def run_that_misses(run_that_finds):
    """A run that finds all but the first `missed` objects."""

    def made(name, missed):
        run = run_that_finds(name, True)
        write_json(run.results, read_json(run.results)[missed:])
        truth = saved_truth(run)
        write_json(run.metrics_file, score_coco(truth, read_results(run.results, truth)))
        return run

    return made


def test_seeds_gathered_one_by_one_give_the_table_of_their_folders_when_those_are_gone(run_that_misses, tmp_path):
    runs = [run_that_misses(*item).path for item in dict(old=5, new_seed0=1, new_seed1=3).items()]
    expected, file = table(*runs, baseline="old", per_class="AP"), tmp_path / "rows.csv"
    low, high = re.search(r"\((.*), (.*)\)", expected[2][-1]).groups()
    assert float(low) < float(high) and "±" in expected[2][1]
    for run, minutes in zip(runs, ["8", "11.0", "12.4"], strict=True):
        table(run, append=file, notes={"config": "=my, 蛾.py", "CPU minutes": minutes})
        shutil.rmtree(run)
    rows = table(file, baseline="old", per_class="AP")
    assert [row[:-1] for row in rows] == expected
    assert [row[-1] for row in rows] == ["CPU minutes", "8", "11.7"]
    assert table(file, columns=["config", "data"])[2] == ["new", "=my, 蛾.py", "scenes"]


def test_a_row_is_never_doubled_or_lost(run_that_misses, tmp_path):
    file, first, other = tmp_path / "rows.csv", run_that_misses("a", 0), run_that_misses("b", 2)
    table(first.path, append=file, notes=dict(config="a.py"))
    table(first.path, append=file, notes={"CPU minutes": "3"})
    assert [row[:5] for row in read_csv(file)[1:]] == [["a", "", "a.py", "scenes", "3"]]

    saved = file.read_bytes()
    with pytest.raises(InputError, match="different figures for 'a'"):
        table(other.path, append=file, notes=dict(run="a"))
    truth = saved_truth(other)
    write_json(other.truth, replace(truth, records=truth.records[::-1]).as_data())
    with pytest.raises(InputError, match="scored on different data"):
        table(other.path, append=file)
    assert file.read_bytes() == saved


def test_other_files_are_not_appended_to_or_plotted_over(run_that_finds, tmp_path):
    run = run_that_finds("a", True)
    for name, option in [("labels.csv", "append"), ("photo.png", "plot")]:
        with pytest.raises(InputError, match="would be overwritten"):
            table(run.path, **{option: write(tmp_path / name, "image,class\n")})
        assert (tmp_path / name).read_text() == "image,class\n"


def test_appends_at_the_same_time_all_arrive(tmp_path):
    results = [Result("a", str(seed), {"coco/bbox_mAP": float(seed)}, "") for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda result: append_results(tmp_path / "rows.csv", [result]), results))
    assert sorted(result.seed for result in read_results_file(tmp_path / "rows.csv")) == list("01234567")


def test_a_file_written_by_hand(tmp_path):
    head = "run,seed,coco/bbox_mAP,Source\n"
    file = write(tmp_path / "rows.csv", head + "a,0,40,mine\na,1,43,mine\nb,0 1,50.0 ± 0.3,theirs\n")
    assert table(file) == [["Run", "AP", "Source"], ["a", "41.5 ± 2.1", "mine"], ["b", "50.0 ± 0.3", "theirs"]]
    with pytest.raises(InputError, match=r"rows\.csv:2: has no saved detections or draws"):
        table(file, baseline="a")
    with pytest.raises(InputError, match=r"rows\.csv:2: coco/bbox_mAP is 'high', which is not a number"):
        table(write(file, head + "a,0,high,\n"))


RESULTS_PAGE = (ROOT / "docs/results.md").read_text(encoding="utf-8")
PRINTED = re.findall(r"^<!-- benchmark_table (.*) -->\n\n((?:\|.*\n)+)", RESULTS_PAGE, re.MULTILINE)


@pytest.mark.parametrize(("arguments", "shown"), PRINTED, ids=[arguments for arguments, _ in PRINTED])
def test_a_table_in_the_docs_is_what_its_command_prints(arguments, shown, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert printed_by("benchmark_table", *shlex.split(arguments)) == shown


def test_every_table_of_figures_in_the_docs_has_a_file_and_every_row_its_config():
    # A table of figures has columns that are set to the right.
    assert len(re.findall(r"^\|[-| ]*-:[-:| ]*$", RESULTS_PAGE, re.MULTILINE)) == len(PRINTED) > 0
    for file in (ROOT / "docs/results").glob("*.csv"):
        assert f"docs/results/{file.name}" in " ".join(arguments for arguments, _ in PRINTED)
        head, *rows = read_csv(file)
        configs = [row[head.index("config")] for row in rows if "config" in head]
        assert [config for config in configs if config.startswith("configs/") and not (ROOT / config).is_file()] == []
