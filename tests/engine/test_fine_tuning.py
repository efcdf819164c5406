"""`load_from`. The oracle is each head's own reading of its rows, not ours: a class must keep its outputs."""

import pytest
import torch
from helpers import CONFIGS, tiny_config, weights
from mmengine import Config

from mmsrdet.engine.classes import class_counts, set_classes
from mmsrdet.engine.config import load_config
from mmsrdet.engine.fine_tuning import fine_tune_from
from mmsrdet.engine.models import build_model
from mmsrdet.engine.training import train
from mmsrdet.runs.weights import StoredWeights

OLD = ("ant", "bee", "moth")
BACKBONE = dict(type="ResNet", depth=18, base_channels=4, stem_channels=4, num_stages=1, strides=(1,))
BACKBONE |= dict(dilations=(1,), out_indices=(0,))
ANCHORS = dict(type="AnchorGenerator", strides=[4], ratios=[0.5, 2.0], scales=[4])
SSD_ANCHORS = dict(type="SSDAnchorGenerator", strides=[4], ratios=[[2]], min_sizes=[8], max_sizes=[16])
YOLO_ANCHORS = dict(type="YOLOAnchorGenerator", strides=[4], base_sizes=[[(8, 8), (16, 16)]])


def per_anchor(maps, width):
    """As every dense head flattens its maps."""
    return maps.permute(0, 2, 3, 1).reshape(-1, width)


def sigmoid_head(head, maps, count):
    scores, boxes = head([maps])[:2]
    return per_anchor(scores[0], count), boxes[0]


def softmax_head(head, maps, count):
    scores = per_anchor(head([maps])[0][0], count + 1)
    return scores[:, :-1], scores[:, -1]


def yolo_head(head, maps, count):
    rows = per_anchor(head([maps])[0][0], 5 + count)
    return rows[:, 5:], rows[:, :5]


def shuffledet_head(head, maps, count):
    scores, boxes, confidence = head([maps])
    return per_anchor(scores[0], count), torch.cat([boxes[0], confidence[0]], dim=1)


def roi_head(head, maps, count):
    scores, boxes = head(maps)
    return torch.cat([scores[:, :-1, None], boxes.view(-1, count, 4)], dim=2), scores[:, -1]


HEADS = {
    "RetinaHead": (sigmoid_head, dict(in_channels=4, feat_channels=4, stacked_convs=1, anchor_generator=ANCHORS)),
    "FCOSHead": (sigmoid_head, dict(in_channels=4, feat_channels=32, stacked_convs=1, strides=[4])),
    "SSDHead": (softmax_head, dict(in_channels=[4], anchor_generator=SSD_ANCHORS)),
    "YOLOV3Head": (
        yolo_head,
        dict(in_channels=[4], out_channels=[4], featmap_strides=[4], anchor_generator=YOLO_ANCHORS),
    ),
    "ShuffleDetHead": (shuffledet_head, dict(in_channels=4, anchor_generator=ANCHORS)),
    "Shared2FCBBoxHead": (roi_head, dict(in_channels=4, fc_out_channels=8)),
}


def detector(name, count, seed):
    head = dict(HEADS[name][1], type=name, num_classes=count)
    if "BBoxHead" in name:
        pool = dict(type="SingleRoIExtractor", roi_layer=dict(type="RoIAlign", output_size=7))
        pool |= dict(out_channels=4, featmap_strides=[4])
        cfg = dict(type="FastRCNN", roi_head=dict(type="StandardRoIHead", bbox_roi_extractor=pool, bbox_head=head))
        cfg |= dict(train_cfg=None, test_cfg=dict(rcnn={}))
    else:
        cfg = dict(type="SingleStageDetector", bbox_head=head)
    cfg["backbone"] = BACKBONE
    torch.manual_seed(seed)
    model = build_model(Config(dict(model=cfg))).eval()
    return model, cfg, model.roi_head.bbox_head if "BBoxHead" in name else model.bbox_head


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize(
    "classes",
    [("moth", "ant", "bee"), ("wasp", "moth", "fly", "ant", "bee"), ("bee",), ("wasp", "ant", "bee")],
    ids=["reordered", "added", "removed", "replaced"],
)
def test_a_class_keeps_its_outputs_and_a_new_one_takes_no_others(name, classes):
    old, _, old_head = detector(name, len(OLD), seed=0)
    new, cfg, new_head = detector(name, len(classes), seed=1)
    fine_tune_from(StoredWeights("old.pth", old.state_dict(), OLD), new, cfg, classes)
    read, maps = HEADS[name][0], torch.randn(2, 4, 7, 7)
    before, others_before = read(old_head, maps, len(OLD))
    after, others_after = read(new_head, maps, len(classes))
    torch.testing.assert_close(others_after, others_before)
    for place, kind in enumerate(classes):
        twins = [
            OLD[column] for column in range(len(OLD)) if torch.allclose(after[:, place], before[:, column], atol=1e-6)
        ]
        assert twins == ([kind] if kind in OLD else [])


def test_training_from_a_run_with_its_classes_reversed(base_run, quick, tmp_path):
    classes = list(reversed(base_run.classes()))
    options = {"load_from": str(base_run.path), "classes": classes, "model.roi_head.bbox_head.num_classes": 5}
    options |= {"optim_wrapper.optimizer.lr": 0, "train_cfg.max_epochs": 1}
    # Were the backbone's own weights looked for, this would fail.
    options["model.backbone.init_cfg"] = dict(type="Pretrained", checkpoint=str(tmp_path / "absent.pth"))
    run = train(tiny_config("baselines/base_r18.py", quick | options), tmp_path / "run")
    key = "roi_head.bbox_head.fc_cls.weight"
    assert torch.equal(weights(run.weights)[key], weights(base_run.weights)[key][[4, 3, 2, 1, 0, 5]])


def test_both_stages_follow_the_classes_if_the_first_is_class_aware():
    """From one class, which is also what a first stage that knows no classes says."""

    def with_classes(count):
        cfg = load_config(CONFIGS / "_base_/models/sr_fast_rcnn.py", {"model.rpn_head.num_classes": 1})
        cfg.classes = "auto"
        assert not set_classes(cfg, OLD[:count])
        return build_model(cfg), cfg.to_dict()["model"]

    (old, _), (new, cfg) = with_classes(1), with_classes(2)
    fresh = new.rpn_head.conv_cls.weight[0].clone()
    fine_tune_from(StoredWeights("old.pth", old.state_dict(), ("bee",)), new, cfg, ("ant", "bee"))
    assert torch.equal(new.rpn_head.conv_cls.weight, torch.stack([fresh, old.rpn_head.conv_cls.weight[0]]))
    assert torch.equal(new.roi_head.bbox_head.fc_cls.weight[1], old.roi_head.bbox_head.fc_cls.weight[0])


def test_a_stock_first_stage_that_says_one_class_is_not_the_datas(tmp_path):
    config = tmp_path / "stock.py"
    config.write_text('_base_ = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"')
    model = load_config(config, {"model.rpn_head": dict(type="FCOSHead", num_classes=1)}).model
    assert [path for path, _ in class_counts(model)] == ["model.roi_head.bbox_head"]
    model.rpn_head.num_classes = 80
    assert [path for path, _ in class_counts(model)] == ["model.rpn_head", "model.roi_head.bbox_head"]
