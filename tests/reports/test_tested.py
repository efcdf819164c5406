"""Scoring runs and checkpoints on a test split or on other data."""

import csv
import io
import shutil

import pytest
from helpers import variant
from in_process import printed_by

from mmsrdet.engine import testing
from mmsrdet.engine.config import load_config
from mmsrdet.errors import InputError
from mmsrdet.evaluation.thresholds import thresholds_from_files
from mmsrdet.files import read_json, write_json
from mmsrdet.reports.options import ScoredOn
from mmsrdet.reports.outcome import outcomes_of
from mmsrdet.reports.report import write_report
from mmsrdet.reports.run_sets import names_of, saved_truth
from mmsrdet.reports.tested import open_runs
from mmsrdet.runs.config_files import write_config
from mmsrdet.runs.folder import RunFolder


def part(labels, ids):
    images = [image for image in labels["images"] if image["id"] in ids]
    return dict(labels, images=images, annotations=[box for box in labels["annotations"] if box["image_id"] in ids])


@pytest.fixture
def data(shapes, tmp_path):
    """The shapes with a test split, in which every second box has no label."""
    folder = shutil.copytree(shapes, tmp_path / "data")
    training = read_json(folder / "train.json")
    test = part(training, range(1, 9))
    write_json(folder / "test.json", dict(test, annotations=test["annotations"][::2]))
    write_json(folder / "train.json", part(training, range(9, 15)))
    return folder


@pytest.fixture
def run(detecting_run, data, tmp_path):
    run = variant(detecting_run, tmp_path / "run", {})
    write_config(run.config_file, load_config(run.config_file, dict(data_root=data)).to_dict(), heading="")
    return run


def table(*args):
    return list(csv.DictReader(io.StringIO(printed_by("benchmark_table", *args, "--format", "csv"))))


def test_a_test_split_has_the_figures_of_mim_test_and_the_thresholds_of_validation(run, data, tmp_path):
    own_files = {path.name: path.read_bytes() for path in run.path.glob("*.*")}
    cfg = load_config(run.config_file, {"test_dataloader.dataset.split": "test"})
    expected = testing.score_checkpoint(cfg, run.weights, tmp_path / "tested")
    ((validated,), (row,)) = table(run.path), table(run.path, "--split", "test")
    assert row["AP"] == f"{100 * expected['coco/bbox_mAP']:.1f}" != validated["AP"]
    assert own_files == {path.name: path.read_bytes() for path in run.path.glob("*.*")}

    (tested,) = open_runs([run.path], ScoredOn("test"))
    (outcome,) = outcomes_of([tested], "").values()
    assert tested.metrics() == expected
    assert [record.path for record in outcome.records] == [str(data / f"images/train_{n}.png") for n in range(1, 9)]
    assert outcome.thresholds.tolist() == list(run.thresholds().values())
    assert run.thresholds() != thresholds_from_files(tested.truth, tested.results)

    objects = len(read_json(data / "test.json")["annotations"])
    assert f"\nall,run,{objects}," in printed_by("diagnose", run.path, "--split", "test", "--format", "csv")
    assert write_report([tested], tmp_path / "page.html") == []
    assert (
        f"the split &#x27;test&#x27; of data: 8 images with {objects} objects" in (tmp_path / "page.html").read_text()
    )


def test_scores_are_made_once_and_again_when_the_labels_change(run, data, monkeypatch):
    other, cfg = ScoredOn(data=data / "other.json"), run.config()
    for loader in (cfg.val_dataloader, cfg.test_dataloader):  # nothing of which may reach the other data
        loader.dataset.update(holdout=0.5, part="val")
    write_config(run.config_file, cfg.to_dict(), heading="")
    test, training = read_json(data / "test.json"), read_json(data / "train.json")
    # Its classes are numbered otherwise, and its last image is one that was trained on.
    mixed = {key: test[key] + part(training, [9])[key] for key in ("images", "annotations")}
    for box in mixed["annotations"]:
        box["category_id"] = 3 - box["category_id"]
    write_json(other.data, mixed | dict(categories=[dict(id=1, name="disc"), dict(id=2, name="square")]))
    (first,) = open_runs([run.path], other)
    assert len(saved_truth(first).records) == 8 and first.metrics()["coco/bbox_mAP_50"] > 0.3

    calls = []
    monkeypatch.setattr(testing, "score_checkpoint", lambda *args: calls.append(args))
    assert open_runs([run.path], other) == [first] and not calls
    write_json(other.data, part(read_json(other.data), range(1, 5)))
    assert open_runs([run.path], other) != [first] and len(calls) == 1


def test_what_cannot_be_scored_is_refused_before_any_work(run, data, capsys):
    test = read_json(data / "test.json")
    write_json(data / "bare.json", dict(test, annotations=[]))
    write_json(data / "odd.json", dict(test, categories=[dict(id=1, name="square"), dict(id=2, name="ring")]))
    refused = {
        ScoredOn(data=data / "bare.json"): "bare.json: has no labelled objects",
        ScoredOn(data=data / "odd.json"): "unknown class 'ring'",
        ScoredOn("night"): "has no split 'night'.*--data DATA scores",
        ScoredOn(images=data): "--images goes with --data",
    }
    for scored_on, message in refused.items():
        with pytest.raises(InputError, match=message):
            open_runs([run.path], scored_on)
    assert open_runs([run.path], ScoredOn("valid")) == open_runs([run.path], ScoredOn(data=data)) == [run]
    assert not list(run.path.glob("on_*"))
    assert "is the one that" in capsys.readouterr().err


def test_validation_never_passes_for_a_test_split_that_the_data_lacks(detecting_run):
    assert detecting_run.source("test").split == "val"
    with pytest.raises(InputError, match="has no split 'test'"):
        open_runs([detecting_run.path], ScoredOn("test"))


def test_a_checkpoint_and_an_unfinished_run_get_rows_of_their_own(fast_run, tmp_path):
    run = RunFolder(shutil.copytree(fast_run.path, tmp_path / "my"))
    earlier = run.path / "train/epoch_1.pth"
    rows = table(run.path, earlier, "--baseline", earlier)
    assert [row["Run"] for row in rows] == ["my", "my/train/epoch_1"] and rows[0]["ΔAP (95%)"]
    for folder in (run.path, run.path / "train"):
        for name in ("metrics.json", "final.pth", "config.py", "results.json", "truth.json", "thresholds.json"):
            (folder / name).unlink()
    (row,) = table(run.path)
    assert (row["Run"], row["AP"]) == ("my/train/epoch_2", rows[0]["AP"])


def test_the_checkpoints_of_seeds_share_a_row(tmp_path):
    for name in ("a_seed0", "a_seed1"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "recipe.py").touch()
    folders = ["a_seed0", "a_seed0/best", "a_seed1/best", "a_seed1/sr", "a_seed1/sr/epoch_3_0a1b2c", "best"]
    names = ["a_seed0", "a/best_seed0", "a/best_seed1", "a_seed1/sr", "a/sr/epoch_3_seed1", "best"]
    assert list(names_of([RunFolder(tmp_path / folder) for folder in folders])) == names
