import json

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import variant

from mmsrdet.engine.config import load_config
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.evaluation.boxes import overlaps
from mmsrdet.inference import Predictor
from mmsrdet.inference.found import unmatched
from mmsrdet.inference.tracing import trace
from mmsrdet.models.caps import cap_factor, with_grown_caps
from mmsrdet.runs.cap_area import area_of_run, settle_cap_area
from mmsrdet.runs.config_files import write_config

# Enough for any one image of 64×64, which has at most three objects.
FEW = {"model.test_cfg.rpn.nms_pre": 20, "model.test_cfg.rpn.max_per_img": 15, "model.test_cfg.rcnn.max_per_img": 6}


@pytest.fixture
def mosaic(shapes, tmp_path):
    """Six by six validation images as one, its objects' boxes, and a data set of it."""
    labels = json.loads((shapes / "val.json").read_text())
    tiles = [cv2.imread(str(shapes / "images" / image["file_name"])) for image in labels["images"][:36]]
    image = np.vstack([np.hstack(tiles[start : start + 6]) for start in range(0, 36, 6)])
    labels["images"] = [dict(id=1, file_name="mosaic.png", width=384, height=384)]
    labels["annotations"] = [one for one in labels["annotations"] if one["image_id"] <= 36]
    for one in labels["annotations"]:
        row, column = divmod(one["image_id"] - 1, 6)
        one.update(image_id=1, bbox=np.add(one["bbox"], [64 * column, 64 * row, 0, 0]).tolist())
    (tmp_path / "data/images").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "data/images/mosaic.png"), image)
    (tmp_path / "data/val.json").write_text(json.dumps(labels))
    boxes = np.array([one["bbox"] for one in labels["annotations"]], float)
    return image, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), tmp_path / "data"


def recall(truth, boxes):
    return (overlaps(truth, boxes).max(1) > 0.5).mean()


def test_the_factor_is_the_nearest_whole_number_of_areas():
    shapes = [(1, 1), (100, 100), (100, 149), (100, 150), (50_000, 50_000)]
    assert [cap_factor(torch.tensor(shape), 100**2).item() for shape in shapes] == [1, 1, 1, 2, 250_000]
    assert with_grown_caps(dict(nms_pre=-1, max_per_img=5, other=2), 3) == dict(nms_pre=-1, max_per_img=15, other=2)


def test_a_large_images_objects_are_found_by_the_graph_the_file_and_validation(detecting_run, mosaic, tmp_path):
    image, truth, data = mosaic
    grown, fixed = (
        variant(detecting_run, tmp_path / name, FEW | {"model.test_cfg.cap_area": area})
        for name, area in [("grown", 64**2), ("fixed", None)]
    )
    model, limited = (Predictor(run.path, device="cpu", runtime="torch").model for run in (grown, fixed))
    assert len(limited([image])[0]) == 6 and recall(truth, model([image])[0].boxes) > 0.95
    assert unmatched(model([image[:64, :64]])[0], limited([image[:64, :64]])[0]) == 0

    session = onnxruntime.InferenceSession(trace(model).SerializeToString())
    assert recall(truth, session.run(["boxes"], {"image_bgr": image})[0]) > 0.95

    cfg = load_config(grown.config_file, {"test_dataloader.dataset.data_root": str(data)})
    assert score_checkpoint(cfg, grown.weights, tmp_path / "test")["coco/bbox_mAP_50"] > 0.9


def test_caps_grow_for_a_model_that_the_graph_cannot_express(detecting_run, mosaic, tmp_path):
    options = FEW | {"model.test_cfg.cap_area": 64**2, "model.test_cfg.rcnn.nms.type": "soft_nms"}
    model = Predictor(variant(detecting_run, tmp_path / "run", options).path, device="cpu", runtime="torch").model
    assert model.no_graph and recall(mosaic[1], model([mosaic[0]])[0].boxes) > 0.95
    assert model.detector.roi_head.test_cfg.max_per_img == 6


def test_a_run_that_records_no_area_takes_it_from_its_validation_boxes(detecting_run, tmp_path):
    assert detecting_run.config().model.test_cfg.cap_area == 256**2  # the least that is ever written
    old = variant(detecting_run, tmp_path / "old", {})
    cfg, truth = old.config().to_dict(), json.loads(old.truth.read_text())
    del cfg["model"]["test_cfg"]["cap_area"]
    write_config(old.config_file, cfg, heading="")
    truth["images"][0]["boxes"][0][1:5] = 630, 0, 640, 10
    truth["images"][1]["boxes"][0][1:5] = 0, 490, 10, 500
    old.truth.write_text(json.dumps(truth))
    assert area_of_run(old) == Predictor(old.path, device="cpu", runtime="torch").model.graph.cap_area == 640 * 500


def test_caps_stay_fixed_where_every_image_is_resized_to_one_size():
    cfg = dict(
        model=dict(backbone={}, test_cfg=dict(max_per_img=100)),
        test_dataloader=dict(dataset=dict(pipeline=[dict(type="Resize", scale=(1333, 800), keep_ratio=True)])),
    )
    settle_cap_area(cfg, lambda: 10**6)
    assert cfg["model"]["test_cfg"] == dict(max_per_img=100)
