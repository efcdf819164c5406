import json
from unittest.mock import Mock

import pytest
from made_data import write

from mmsrdet.datasets import scenes
from mmsrdet.errors import InputError
from mmsrdet.files import read_json, write_json
from mmsrdet.outputs import check_output, json_with, mark, marked, scores_of

LABELS = json.dumps(dict(images=[], annotations=[], categories=[]))
SCORES = json.dumps({"coco/bbox_mAP": 0.3, "coco/bbox_mAP_s": None})


def anything(path):
    return True


@pytest.mark.parametrize(
    ("recogniser", "own"),
    [
        (json_with("images", "boxes"), json.dumps(dict(images=3, boxes=4))),
        (scores_of("coco"), SCORES),
        (marked("sizes"), mark("sizes") + "." * 200_000),
        (marked("sizes"), "." * 200_000 + mark("sizes")),
    ],
    ids=["report", "scores", "picture", "pdf"],
)
def test_only_a_commands_own_earlier_output_is_replaced(recogniser, own, tmp_path):
    path = write(tmp_path / "out.json", own)
    assert check_output(path, replaces=recogniser) == path
    with pytest.raises(InputError, match="already exists"):
        check_output(path)
    for other in [LABELS, "[]", "{}", '{"voc/mAP": 0.5}', "0 0.5 0.5 0.1 0.1", mark("trade-off"), "[" * 5000]:
        with pytest.raises(InputError, match=r"out\.json: already exists"):
            check_output(write(path, other), replaces=recogniser)


def test_an_input_is_known_under_any_name(tmp_path):
    labels = write(tmp_path / "data/train.json", LABELS)
    (tmp_path / "link").symlink_to(tmp_path / "data")
    (tmp_path / "hard.json").hardlink_to(labels)
    for name in ("link/train.json", "hard.json", "not_yet/../data/train.json"):
        with pytest.raises(InputError, match="is an input"):
            check_output(tmp_path / name, replaces=anything, inputs=[None, labels])


@pytest.mark.parametrize("sign", ["recipe.py", "final.pth", "20250101_120000/20250101_120000.log"])
def test_a_runs_files_are_refused_even_before_they_exist(sign, tmp_path):
    """metrics.json would mark an unfinished run as finished."""
    write(tmp_path / sign, "x")
    with pytest.raises(InputError, match="one of the files of the run"):
        check_output(tmp_path / "metrics.json", replaces=anything)
    assert check_output(tmp_path / "voc.json") == tmp_path / "voc.json"


def test_an_empty_file_is_a_placeholder_unless_it_is_a_label(tmp_path):
    assert check_output(write(tmp_path / "made_by_mktemp", "")).name == "made_by_mktemp"
    with pytest.raises(InputError, match="already exists"):
        check_output(write(tmp_path / "background.txt", ""))


def test_a_place_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path, replaces=anything)
    with pytest.raises(InputError, match="is a file and not a folder"):
        check_output(write(tmp_path / "file", "x") / "deeper/out.json")


@pytest.mark.parametrize("name", ["train.json", "images/train_000001.jpg"])
def test_scenes_are_never_drawn_over_other_files(name, tmp_path):
    own = write(tmp_path / name, "mine")
    with pytest.raises(InputError, match="is not empty"):
        scenes.write_scenes(tmp_path, train=1, val=1)
    assert own.read_text() == "mine"


def test_interrupted_scenes_can_be_drawn_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scenes, "write_json", Mock(side_effect=KeyboardInterrupt))
        scenes.write_scenes(tmp_path, train=1, val=1)
    scenes.write_scenes(tmp_path, train=1, val=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "train.json", "val.json"]


def test_a_name_that_is_not_utf8_is_written_and_read_back(tmp_path):
    names = [b"caf\xe9.jpg".decode(errors="surrogateescape"), "口罩.jpg"]
    write_json(tmp_path / "names.json", names)
    assert read_json(tmp_path / "names.json") == names
    assert "口罩" in (tmp_path / "names.json").read_text(encoding="utf-8")
