"""A data set's frame, bands and stretch hold from training to every way of using the run."""

import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import tiny_config
from made_images import new_tiff, watch_reads, with_orientation, write_tiff
from PIL import Image

from mmsrdet.datasets.decoding import Decoding
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.evaluation.from_files import evaluate_files
from mmsrdet.export.onnx_file import export_onnx
from mmsrdet.inference import Predictor
from mmsrdet.inference.predict_files import predict_files

AP = "coco/bbox_mAP_50"


def converted(shapes, folder, save, suffix):
    """The first images of each split, each saved anew from its RGB pixels."""
    (folder / "images").mkdir(parents=True)
    for split in ("train", "val"):
        coco = json.loads((shapes / f"{split}.json").read_text())
        coco["images"] = coco["images"][:16]
        coco["annotations"] = [one for one in coco["annotations"] if one["image_id"] <= 16]
        for image in coco["images"]:
            pixels = cv2.imread(str(shapes / "images" / image["file_name"]))[..., ::-1]
            image["file_name"] = image["file_name"].replace(".png", suffix)
            save(pixels, image["id"], folder / "images" / image["file_name"])
        (folder / f"{split}.json").write_text(json.dumps(coco))
    return folder


def carried_on(run, data, folder, options=()):
    """`run`, trained on `data` for an epoch that changes nothing."""
    still = {
        "accelerate": False,
        "train_cfg.max_epochs": 1,
        "optim_wrapper.optimizer.lr": 1e-9,
        "model.backbone.norm_eval": True,
    }
    cfg = tiny_config(
        "sr/sr_fast_r18.py", {"data_root": str(data), "load_from": str(run.weights), **still, **dict(options)}
    )
    return cfg, train(cfg, folder)


def predicted_ap(model, data, out, **options):
    assert predict_files(model, sorted(data.glob("images/val*")), out, pictures=False, **options) == (16, [])
    return evaluate_files("coco", data / "val.json", out / "results.json")[AP]


def assert_the_same_everywhere(cfg, run, data, folder):
    export_onnx(run, folder / "model.onnx")
    scores = [
        score_checkpoint(cfg, run.weights, folder / "test")[AP],
        predicted_ap(run.path, data, folder / "by_run"),
        predicted_ap(folder / "model.onnx", data, folder / "by_onnx"),
    ]
    assert run.metrics()[AP] > 0.6 and scores == pytest.approx([run.metrics()[AP]] * 3, abs=0.01)


def test_labels_on_unrotated_pixels(detecting_run, shapes, tmp_path):
    """The images are square, so no size gives the frame away."""
    data = converted(
        shapes,
        tmp_path / "data",
        lambda rgb, n, path: with_orientation(Image.fromarray(rgb), (3, 6)[n % 2], path),
        ".png",
    )
    cfg, run = carried_on(detecting_run, data, tmp_path / "run")
    assert run.decoding() == Decoding(exif=False)
    assert_the_same_everywhere(cfg, run, data, tmp_path)
    with pytest.raises(InputError, match="run predict with --exif ignore"):
        predicted_ap(detecting_run.path, data, tmp_path / "by_another")


def test_three_bands_of_six_in_a_narrow_range_with_hot_pixels(detecting_run, shapes, tmp_path):
    def save(rgb, number, path):
        values = np.zeros((64, 64, 6), np.uint16)
        values[..., [5, 1, 3]] = rgb.astype(np.uint16) + 40_000
        values[:6, :6], values[-6:, -6:] = 40_000, 40_255  # each band's range is the 8-bit image's
        values[number, 30] = 60_000
        write_tiff(path, values)

    data = converted(shapes, tmp_path / "data", save, ".tif")
    cfg, run = carried_on(detecting_run, data, tmp_path / "run", {"train_dataloader.dataset.bands": [6, 2, 4]})
    assert run.decoding().bands == (6, 2, 4)
    assert np.array(run.decoding().stretch) == pytest.approx(np.array([[40_000, 40_255]] * 3), abs=5)
    assert_the_same_everywhere(cfg, run, data, tmp_path)


def test_a_survey_is_trained_on_in_cells_and_validated_in_tiles(detecting_run, shapes, tmp_path, monkeypatch):
    data, places = shutil.copytree(shapes, tmp_path / "data"), [(100, 100), (4800, 4900)]
    for split in ("train", "val"):
        coco = json.loads((data / f"{split}.json").read_text())
        options = dict(tiled=True, sparse_ok=True, nodata=0)
        with new_tiff(data / f"images/{split}.tif", (5000, 5000), 3, "uint8", **options) as file:
            for image, (x, y) in zip(coco["images"], places, strict=False):
                pixels = cv2.imread(str(data / "images" / image["file_name"]))
                file.write(pixels.transpose(2, 0, 1)[::-1], window=((y, y + 64), (x, x + 64)))
        boxes = [
            dict(one, image_id=1, bbox=np.add(one["bbox"], (*places[one["image_id"] - 1], 0, 0)).tolist())
            for one in coco["annotations"]
            if one["image_id"] <= 2
        ]
        images = [dict(id=1, file_name=f"{split}.tif", width=5000, height=5000)]
        (data / f"{split}.json").write_text(json.dumps(coco | dict(images=images, annotations=boxes)))
    areas = watch_reads(monkeypatch)
    # The model has never seen black ground, and proposes so much there that it needs a cell's caps for each cell.
    options = {"train_dataloader.dataset.cell": 256, "model.test_cfg.cap_area": 256**2}
    _, run = carried_on(detecting_run, data, tmp_path / "run", options)
    assert max(areas) < 1100**2 and run.metrics()["coco/bbox_AR_100"] > 0.3
    # The faint boxes on flat ground tie, and runtimes break ties differently.
    saved = [row["score"] for row in json.loads(run.results.read_text()) if row["score"] >= 0.3]
    found = Predictor(run.path, score_thr=0.3)(data / "images/val.tif")
    assert saved and found.scores.tolist() == pytest.approx(saved, abs=1e-3)
