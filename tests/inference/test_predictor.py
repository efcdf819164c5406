import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from helpers import tiny_config, tool, untrained_run, variant
from made_data import write
from mmdet.apis import inference_detector, init_detector
from torch import nn

from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.evaluation.results import read_results
from mmsrdet.inference import Found, Predictor
from mmsrdet.inference.found import unmatched
from mmsrdet.inference.graph import resized_shape
from mmsrdet.inference.sahi_model import SahiModel
from mmsrdet.optimize.folding import fold_batch_norm


def by_mmdet(run, image):
    model = init_detector(run.config_file, str(run.weights), palette="random", device="cpu")
    found = inference_detector(model, str(image)).pred_instances.numpy()
    return Found(found.bboxes, found.scores, found.labels)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("baselines/base_r18.py", {}),
        ("baselines/fpn_r18.py", {"model.roi_head.bbox_head.reg_class_agnostic": False}),
        ("sr/sr_r18.py", {}),
        ("sr/sr_fpn_r18.py", {}),
        ("baselines/base_r18.py", {"model.rpn_head.loss_cls.use_sigmoid": False}),  # the graph cannot express it
    ],
)
def test_the_predictor_gives_mmdets_boxes(name, options, scenes, tmp_path):
    run = untrained_run(tiny_config(name, options), tmp_path)
    cv2.imwrite(str(image := tmp_path / "odd.png"), cv2.imread(str(scenes / "images/val_000001.jpg"))[:91, :117])
    predictor = Predictor(run.path, device="cpu", runtime="torch")
    ours, theirs = predictor(image), by_mmdet(run, image)
    assert len(theirs) > 10 and unmatched(ours, theirs) == 0
    assert (np.diff(ours.scores) <= 0).all()
    assert (predictor.model.graph is None) == ("use_sigmoid" in str(options))
    assert not any(isinstance(module, nn.BatchNorm2d) for module in predictor.model.detector.modules())


@pytest.mark.parametrize(
    "resize",
    [
        dict(scale_factor=0.37, keep_ratio=True),
        dict(scale=(100, 60), keep_ratio=True),
        dict(scale=(90, 50)),
        dict(scale_factor=(2.0, 1.5)),
    ],
)
def test_the_resized_shape_is_mmcvs(resize):
    from mmdet.datasets.transforms import Resize

    for shape in np.random.default_rng(0).integers(5, 300, (30, 2)).tolist():
        theirs = Resize(**resize)(dict(img=np.zeros((*shape, 3), np.uint8)))["img_shape"]
        assert tuple(resized_shape(torch.tensor(shape), resize).tolist()) == theirs


def test_boxes_of_a_resizing_model_are_in_the_images_pixels(base_run, scenes, tmp_path):
    run = variant(base_run, tmp_path / "run", {"test_dataloader.dataset.pipeline.1.scale_factor": 0.5})
    image = cv2.imread(str(scenes / "images/val_000001.jpg"))
    plain, doubled = Predictor(base_run.path)(image), Predictor(run.path)(image.repeat(2, 0).repeat(2, 1))
    assert len(plain) and unmatched(plain, Found(doubled.boxes / 2, doubled.scores, doubled.labels)) == 0


def test_a_convolution_that_two_layers_read_is_not_folded():
    class Forked(nn.Module):
        def __init__(self):
            super().__init__()
            self.plain, self.conv, self.norm = (
                nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)),
                nn.Conv2d(2, 2, 1),
                nn.BatchNorm2d(2),
            )

        def forward(self, x):
            x = self.conv(self.plain(x))
            return self.norm(x) + x

    model, x = Forked(), torch.randn(2, 2, 4, 4)
    model(3 * x + 1)
    before = model.eval()(x)
    fold_batch_norm(model, lambda: model(x))
    torch.testing.assert_close(model(x), before)
    assert (type(model.plain[1]), type(model.norm)) == (nn.Identity, nn.BatchNorm2d)


def test_paths_arrays_lists_and_batches_agree(fast_run, scenes):
    predictor, paths = Predictor(fast_run.path, runtime="torch"), sorted(scenes.glob("images/val*"))
    images = [*paths[:3], cv2.imread(str(paths[3]))[:70], cv2.imread(str(paths[0]), cv2.IMREAD_GRAYSCALE)]
    singly = [predictor(image) for image in images]
    predictor.model.batch_pixels = 2 * 128 * 96
    assert [unmatched(*pair) for pair in zip(singly, predictor(images), strict=True)] == [0] * 5
    assert all(map(len, singly)) and predictor.classes[0] == "limit_30"
    with pytest.raises(InputError, match="complex128"):
        predictor(np.zeros((9, 9, 3), complex))
    with pytest.raises(InputError, match="past the limit"):
        predictor(np.broadcast_to(np.uint8(0), (30_000, 30_000, 3)))


def test_the_command_repeats_validation_and_names_an_unreadable_image(sr_run, scenes, tmp_path):
    folder = shutil.copytree(
        scenes / "images", tmp_path / "in" / "deep", ignore=shutil.ignore_patterns("train*")
    ).parent
    write(folder / "broken.jpg", "text")
    write(folder / "._val.jpg", "text")
    done = tool("predict", sr_run.path, folder, "--out", tmp_path / "out", "--score-thr", 0)
    assert done.returncode == 1 and "broken.jpg: the image is corrupt" in done.stderr and "1 problem" in done.stderr
    labels = sr_run.labels("val")
    ours, theirs = (read_results(file, labels) for file in (tmp_path / "out/results.json", sr_run.results))
    assert ours.image.tolist() == theirs.image.tolist() and ours.scores == pytest.approx(theirs.scores, abs=1e-4)
    first = json.loads((tmp_path / "out/results.json").read_text())[0]
    assert (
        first["file_name"] == "deep/val_000001.jpg" and labels.classes[first["category_name"]] == first["category_id"]
    )
    drawn, plain = (cv2.imread(str(root / first["file_name"])) for root in (tmp_path / "out/pictures", folder))
    assert drawn.shape == plain.shape and np.abs(drawn - plain.astype(int)).mean() > 5


@pytest.mark.parametrize("sahi", [False, True])
def test_validation_in_tiles_scores_what_is_deployed(sahi, base_run, quick, scenes, tmp_path):
    tiled = dict(score_only=True, val_cfg=dict(type="TiledValLoop", tile=96, sahi=sahi))
    run = train(
        tiny_config(
            "baselines/base_r18.py", quick | {"stages": dict(base=dict(reuse=str(base_run.path)), tiled=tiled)}
        ),
        tmp_path,
    )
    model = SahiModel(run.config_file, run.weights, run.classes(), tile=96) if sahi else run.path
    found = Predictor(model)(scenes / "images/val_000001.jpg")
    saved = [row["score"] for row in json.loads(run.results.read_text()) if row["image_id"] == 1]
    assert saved and found.scores.tolist() == pytest.approx(saved, abs=1e-4)
    assert run.results.read_text() != base_run.results.read_text()
