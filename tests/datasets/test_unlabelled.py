import json
import os
import shutil

import cv2
import numpy as np
import pytest
from made_data import write

from mmsrdet.datasets import unlabelled
from mmsrdet.datasets.decoding import PLAIN
from mmsrdet.datasets.source import Source
from mmsrdet.datasets.unlabelled import HELD_OUT, LABELLED, PAST_THE_LIMIT, Known, choose_unlabelled
from mmsrdet.errors import InputError


def photo(seed, width=128):
    coarse = np.random.default_rng(seed).integers(30, 226, (6, width // 16, 3), np.uint8)
    return cv2.resize(coarse, (width, 96), interpolation=cv2.INTER_CUBIC)


def save(folder, images):
    for name, pixels in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), pixels)
    return folder


def known_of(folder, **splits):
    """The config names only the splits "train" and "val"."""
    for split, images in splits.items():
        save(folder / "images", images)
        listed = [dict(id=number, file_name=name) for number, name in enumerate(images)]
        coco = dict(images=listed, annotations=[], categories=[dict(id=1, name="a")])
        write(folder / f"{split}.json", json.dumps(coco))
    return Known.of([Source(str(folder), split="train")], [Source(str(folder), split="val")])


def chosen(folder, known, megapixels=100):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*g")}
    return choose_unlabelled(str(folder), files, known, megapixels, PLAIN)


def names(labels):
    return [record.id for record in labels.records]


@pytest.fixture
def known(tmp_path):
    splits = dict(train={"t.png": photo(0)}, val={"site_0_1.png": photo(1)}, test={"x.png": photo(2)})
    return known_of(tmp_path / "data", **splits)


def test_no_form_of_a_validation_or_test_image_enters(known, tmp_path):
    val = photo(1)
    forms = {
        "deep/er/renamed.png": val,
        "saved again.jpg": val,
        "smaller.png": cv2.resize(val, (64, 48), interpolation=cv2.INTER_AREA),
        "stretched.png": cv2.resize(val, (200, 200)),
        "mirrored.png": val[:, ::-1],
        "turned.png": np.rot90(val),
        "darker.png": val // 2,
        "grey.png": cv2.cvtColor(val, cv2.COLOR_BGR2GRAY),
        "trimmed.png": val[5:-5, 7:-7],
        "drawn on.png": cv2.rectangle(val.copy(), (20, 20), (40, 40), (0, 255, 0)),
        "site.png": np.hstack([photo(7), val]),  # what the tile was cut from
        "of the test split.png": photo(2),
    }
    folder = save(tmp_path / "frames", forms | {"new.png": photo(3), "labelled.jpg": photo(0)})
    (folder / "link.png").symlink_to(tmp_path / "data/images/site_0_1.png")
    labels = chosen(folder, known)
    assert names(labels) == ["new.png"] and len(labels.notes[HELD_OUT]) == len(forms) + 1
    assert labels.notes[LABELLED] == [f"{folder / 'labelled.jpg'} = {tmp_path / 'data/images/t.png'}"]


def test_the_datas_own_folder_gives_only_its_images_with_no_labels(known, tmp_path):
    with pytest.raises(InputError, match=r"Of its 3, 1 are training images and 2 are or resemble validation or test"):
        chosen(tmp_path / "data", known)
    assert names(chosen(save(tmp_path / "data", {"images/new.png": photo(3)}), known)) == ["images/new.png"]


def test_a_moving_cameras_frames_go_with_the_nearest_labelled_one(tmp_path):
    frames = {f"f{number}.png": photo(0, 256)[:, 6 * number : 6 * number + 128] for number in range(9)}
    known = known_of(tmp_path / "data", train={"f0.png": frames["f0.png"]}, val={"f6.png": frames["f6.png"]})
    assert names(chosen(save(tmp_path / "frames", frames), known)) == ["f1.png", "f2.png"]


def test_a_still_cameras_frames_enter_unless_they_are_closer_to_validation_than_training_is(tmp_path):
    def frame(x):
        return cv2.circle(photo(0), (x, 48), 7, (255, 255, 255), -1)

    known = known_of(tmp_path / "data", train={"t.png": frame(26)}, val={"v.png": frame(20)})
    folder = save(tmp_path / "frames", {"near.png": frame(22), "far.png": frame(100), "same.jpg": frame(20) // 2})
    assert names(chosen(folder, known)) == ["far.png"]


def test_every_bad_file_is_named_at_once(known, tmp_path):
    folder = save(tmp_path / "frames", {"good.png": photo(3), "cut.jpg": photo(4)})
    os.truncate(folder / "cut.jpg", 1000)
    write(folder / "text.png", "no image")
    with pytest.raises(InputError, match=r"(?s)2 problems(?=.*cut\.jpg: the image is corrupt)(?=.*text\.png: the)"):
        chosen(folder, known)


def test_only_the_files_within_the_limit_are_opened_and_a_moved_folder_gives_the_same(known, tmp_path, monkeypatch):
    folder = save(tmp_path / "frames", {f"{number}.png": photo(number) for number in range(3, 43)})
    opened, inspect = [], unlabelled.inspect
    monkeypatch.setattr(unlabelled, "inspect", lambda path, **options: opened.append(path) or inspect(path, **options))
    labels = chosen(folder, known, megapixels=9.5 * 128 * 96 / 1e6)
    assert (len(labels.records), len(opened), len(labels.notes[PAST_THE_LIMIT])) == (10, 10, 30)
    assert names(chosen(shutil.move(folder, tmp_path / "moved"), known, 9.5 * 128 * 96 / 1e6)) == names(labels)
