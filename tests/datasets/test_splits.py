"""Holdouts, and keeping training images out of the scores."""

import hashlib
import os
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from made_data import coco_json, lay_out, photo, voc_xml

from mmsrdet.datasets.mirroring import why_no_flips
from mmsrdet.datasets.records import Labels
from mmsrdet.datasets.source import COPIES, Source, labels_of
from mmsrdet.datasets.splits import choose_splits


def voc(root, images):
    return lay_out(root, images | {f"{os.path.splitext(name)[0]}.xml": voc_xml() for name in images})


def names(source):
    return {os.path.basename(record.path) for record in labels_of(source).records}


def sides(root, seed=0):
    splits = choose_splits(root, seed=seed)
    assert labels_of(splits.val).errors == [] and COPIES not in labels_of(splits.val).notes
    return names(splits.train), names(splits.val)


def with_spot(pixels, x, seed=None):
    """A still camera's frame: a 4 px object at `x`, and with a `seed` the sensor's noise."""
    noise = 0 if seed is None else np.random.default_rng(seed).normal(0, 3, pixels.shape)
    frame = (pixels + noise).clip(0, 255).astype(np.uint8)
    frame[60:64, x : x + 4] = 255
    return frame


def test_a_fifth_is_held_out_by_seed(tmp_path):
    voc(tmp_path, {f"{number:04}.png": None for number in range(20)})
    (train, val), (_, other) = sides(tmp_path), sides(tmp_path, 1)
    assert (len(train), len(val), len(train | val)) == (16, 4, 20)
    assert val == set(sorted(train | val, key=lambda name: hashlib.sha256(f"0/{name[:4]}".encode()).digest())[:4])
    assert sides(shutil.copytree(tmp_path, tmp_path.with_name("video frames"))) == (train, val)
    assert val == {os.path.basename(record.path) for record in choose_splits(tmp_path).val.read().records} != other


def pan(seed, step):
    return photo(seed, (240, 120))[:, 10 * step : 10 * step + 160]


KINDS = {
    "roboflow's copies": lambda group, n: (f"g{group}_jpg.rf.{n}abc.jpg", None),
    "renamed copies": lambda group, n: (f"{'wxyz'[n]}_g{group}_.png", photo(group)),
    "mirrored and darker": lambda group, n: (
        f"{'wxyz'[n]}_g{group}_.jpg",
        photo(group)[:, :: (-1) ** n] // (1 + n // 2),
    ),
    "a still camera": lambda group, n: (f"{'wxyz'[n]}_g{group}_.png", with_spot(photo(group), 20 * n, n)),
    "a moving camera": lambda group, n: (f"g{group}_{n}.png", pan(group, n)),
    "named frames": lambda group, n: (f"g{group}_frame_{30 * n}.png", None),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_holdout_keeps_like_images_on_one_side(kind, tmp_path):
    voc(tmp_path, dict(KINDS[kind](group, n) for group in range(5) for n in range(4)))
    for seed in range(3):
        train, val = ([name.split("g")[1][0] for name in side] for side in sides(tmp_path, seed))
        assert (len(train), len(val), set(train) & set(val)) == (16, 4, set())


def test_one_video_gives_its_end_after_a_gap_and_two_give_one_whole(tmp_path):
    frames = [f"a_frame{number}.jpg" for number in range(40)]
    assert sides(voc(tmp_path / "one", dict.fromkeys(frames))) == (set(frames[:31]), set(frames[32:]))
    others = [f"b_frame{number}.jpg" for number in range(8)]
    assert sides(voc(tmp_path / "two", dict.fromkeys(frames[:10] + others))) == (set(frames[:10]), set(others))


@pytest.mark.parametrize("seed", range(5))
def test_training_keeps_every_class_and_validation_gets_objects(seed, tmp_path):
    labels = {"a": voc_xml(name="rare"), "b": voc_xml(), "c": voc_xml()} | dict.fromkeys("defg", "<annotation/>")
    lay_out(tmp_path, {f"{stem}.xml": text for stem, text in labels.items()} | {f"{stem}.png": None for stem in labels})
    assert sides(tmp_path, seed)[1] in ({"b.png"}, {"c.png"})


def test_a_config_with_no_holdout_by_gets_the_images_of_version_0_2(tmp_path):
    """That version read no subfolders, and took the images whose ids hash lowest, copies and all."""
    voc(tmp_path, {f"frame{n}.png": photo(n % 7) for n in range(10)} | {f"more/{n}.png": None for n in range(9)})
    lowest = sorted((f"frame{n}" for n in range(10)), key=lambda stem: hashlib.sha256(f"3/{stem}".encode()).digest())
    train = Source(str(tmp_path), holdout=0.2, holdout_seed=3)
    assert names(replace(train, part="val", apart_from=(train,))) == {f"{stem}.png" for stem in lowest[:2]}


def test_copies_of_training_images_are_not_scored_and_other_frames_are(tmp_path):
    plain = np.full((120, 160, 3), 80, np.uint8)
    train = {f"t{n}.png": photo(n) for n in range(3)} | {"p_jpg.rf.1.jpg": photo("p"), "q_jpg.rf.1.jpg": None}
    train |= {"still.png": with_spot(photo(5), 20, 0), "clean.png": with_spot(photo(6), 20), "plain.png": plain}
    copies = {"renamed.png": photo(0), "saved.jpg": photo(1), "p_jpg.rf.2.jpg": photo("p")[::-1]}
    copies["smaller.png"] = cv2.resize(photo(2), (120, 90), interpolation=cv2.INTER_AREA)
    others = {"moved.png": with_spot(photo(5), 26, 1), "moved_clean.png": with_spot(photo(6), 26), "new.png": None}
    others |= {"plain.png": plain + 1, "q_jpg.rf.2.jpg": None}
    voc(tmp_path / "train", train)
    voc(tmp_path / "val", copies | others)
    splits = choose_splits(tmp_path)
    assert names(splits.val) == set(others)
    assert f"{tmp_path}/val/saved.jpg = {tmp_path}/train/t1.png" in labels_of(splits.val).notes[COPIES]
    assert names(replace(splits.val, keep_copies=True)) == {*copies, *others}


def test_validation_that_is_all_training_images_is_replaced_or_refused(tmp_path):
    images = [f"{n}.png" for n in range(5)]
    lay_out(tmp_path, dict.fromkeys(images) | {"train.json": coco_json(*images), "val.json": coco_json(*images)})
    splits = choose_splits(tmp_path)
    assert (len(names(splits.train)), len(names(splits.val))) == (4, 1) and "never scored" in splits.remarks[0]
    (error,) = labels_of(choose_splits(tmp_path, val=tmp_path / "val.json").val).errors
    assert "val.json: all 5 images to be scored are in both" in error
    elsewhere = Source(str(tmp_path), split="val", apart_from=(Source("/gone"),))
    assert len(names(elsewhere)) == 5


@pytest.mark.parametrize(
    ("classes", "flips"),
    [
        (["turn_left", "turn_right"], False),
        (["KeepLeft", "stop"], False),
        (["leftarrow", "rightarrow"], False),
        (["hand L", "hand R"], False),
        (["左转", "直行"], False),
        (["b", "d", "o"], False),
        (["upright", "bright spot", "cleft", "airport", "l", "0", "1"], True),
    ],
)
def test_flips_are_off_where_a_class_has_a_side(classes, flips):
    assert (why_no_flips(Labels("", dict.fromkeys(classes, 1))) is None) == flips
