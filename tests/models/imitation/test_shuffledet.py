import math

import pytest
import torch
import torch.nn.functional as F
from helpers import CONFIGS, model_of, sample
from mmdet.registry import MODELS
from mmengine import ConfigDict

from mmsrdet.engine.config import load_config
from mmsrdet.models.imitation.shuffledet_backbone import _Pointwise
from mmsrdet.models.imitation.shuffledet_head import assign_anchors


@pytest.mark.parametrize(("width", "millions"), [("1", 1.60), ("05", 0.54), ("025", 0.20)])
def test_parameter_counts(width, millions):
    model = model_of(load_config(CONFIGS / f"baselines/shuffledet_{width}x_kitti.py"))
    assert sum(weight.numel() for weight in model.parameters()) / 1e6 == pytest.approx(millions, abs=0.006)


@pytest.mark.parametrize("config", ["baselines/shuffledet_1x_kitti.py"])
@torch.no_grad()
def test_shapes_follow_table_s1(config):
    model = model_of(load_config(CONFIGS / config)).eval()
    x, shapes = torch.zeros(1, 3, 384, 1248), []
    for part in model.backbone.children():
        x = part(x)
        shapes.append((*x.shape[1:], len(part)))
    assert [shape[:3] for shape in shapes] == [
        (16, 192, 624),
        (240, 96, 312),
        (480, 48, 156),
        (960, 24, 78),
        (768, 24, 78),
    ]
    assert [shape[3] for shape in shapes[1:]] == [4, 6, 4, 2]
    assert model.bbox_head.conv(x).shape == (1, 72, 24, 78)


def test_the_dense_form_is_a_grouped_convolution_and_a_shuffle():
    layer, x = _Pointwise(12, 6, 3, shuffle=True), torch.randn(2, 12, 3, 3)
    torch.testing.assert_close(layer(x), F.channel_shuffle(F.conv2d(x, layer.weight, groups=3), 3))


def test_each_box_takes_its_best_anchor_not_yet_taken():
    anchors = torch.tensor([[0, 0, 10, 10], [2, 0, 12, 10], [50, 50, 60, 60], [90, 90, 100, 100.0]])
    boxes = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 10], [80, 80, 85, 85.0]])
    chosen = assign_anchors(anchors, [boxes[2:], boxes[:0], boxes, boxes[:2]])
    assert [own.tolist() for own in chosen] == [[3], [], [0, 1, 3], [0, 1]]
    assert [len(own) for own in assign_anchors(anchors[:2], [boxes])] == [2]


def head_and_outputs():
    """Three 16 px anchors in a row, with confidences 0.5, 0.2 and 0.1."""
    generator = dict(type="YOLOAnchorGenerator", strides=[16], base_sizes=[[(16, 16)]])
    test_cfg = ConfigDict(nms_pre=2, score_thr=0, nms=dict(type="nms", iou_threshold=0.4), max_per_img=64)
    head = MODELS.build(
        dict(type="ShuffleDetHead", num_classes=2, in_channels=1, anchor_generator=generator, test_cfg=test_cfg)
    )
    logits = torch.tensor([[0.75, 0.5, 0.5], [0.25, 0.5, 0.5]]).log().view(1, 2, 1, 3)
    return head, ([logits], [torch.zeros(1, 4, 1, 3)], [torch.tensor([0.5, 0.2, 0.1]).logit().view(1, 1, 1, 3)])


def losses_for(labels):
    head, outputs = head_and_outputs()
    losses = head.loss_by_feat(*outputs, [labels.gt_instances], [{}], [labels.ignored_instances])
    return {name: loss.item() for name, loss in losses.items()}


def test_loss_by_hand():
    expected = dict(
        loss_bbox=5 * 0.25**2,
        loss_cls=-math.log(0.25),
        loss_conf_pos=75 / 8 * (0.5 - 12 / 20) ** 2,
        loss_conf_neg=100 * (0.2**2 + 0.1**2) / 2,
    )
    assert losses_for(sample([[4, 0, 20, 16]], labels=[1])) == pytest.approx(expected)


def test_with_no_objects_only_the_background_outside_ignored_regions_counts():
    expected = dict(loss_bbox=0, loss_cls=0, loss_conf_pos=0, loss_conf_neg=100 * (0.2**2 + 0.1**2) / 2)
    assert losses_for(sample([], ignored=[[0, 0, 16, 16]])) == pytest.approx(expected)


def test_score_is_confidence_times_class_probability():
    head, outputs = head_and_outputs()
    (found,) = head.predict_by_feat(
        *outputs, batch_img_metas=[dict(img_shape=(16, 48), scale_factor=(2, 2))], rescale=True
    )
    assert found.scores.tolist() == pytest.approx([0.5 * 0.75, 0.2 * 0.5])
    assert found.bboxes.tolist() == [[0, 0, 8, 8], [8, 0, 16, 8]]


@pytest.mark.parametrize("width", [0.25, 0.5, 1])
@torch.no_grad()
def test_the_form_for_inference_has_only_whole_vectors_and_the_same_result(width):
    torch.manual_seed(0)
    backbone, x = MODELS.build(dict(type="ShuffleDetBackbone", width=width)), torch.randn(2, 3, 48, 32)
    for norm in (layer for layer in backbone.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
        norm.bias.normal_(std=0.3)
    backbone(x)
    before = backbone.eval()(x)
    backbone.streamline()
    torch.testing.assert_close(backbone(x), before, atol=5e-3, rtol=1e-3)
    weighted = [layer for layer in backbone.modules() if hasattr(layer, "weight")]
    assert all(type(layer) is torch.nn.Conv2d and layer.out_channels % 16 == 0 for layer in weighted)
