"""Each option is honoured, derived or refused."""

import pytest
import torch
from helpers import CONFIGS, MIXED_BOXES, batch, model_of, sample, tiny_config
from mmdet.models import FCOSHead
from mmdet.registry import MODELS, TASK_UTILS
from mmengine import Config
from mmengine.structures import InstanceData

from mmsrdet.engine.config import load_config
from mmsrdet.errors import InputError
from mmsrdet.models.modes import recording
from mmsrdet.optimize.accelerate import accelerate
from mmsrdet.runs.unread_options import drop_unread_options

SR, FAST = "sr/sr_r18.py", "sr/sr_fast_r18.py"
CASCADE = dict(type="SRRoIHead", num_stages=2, bbox_head=[dict(type="Shared2FCBBoxHead")] * 2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (SR, {"model.sub_layer": "layer2", "model.roi_head.sub_stride": 2}, "sub_stride is 2, .*'layer2' is 8"),
        (SR, {"model.sub_layer": None}, "a generator needs a sub_layer"),
        (SR, {"model.roi_head.mask_head": dict(type="FCNMaskHead")}, "Mask R-CNN .* not supported"),
        (SR, {"model.roi_head.loss_content.lower": 10**6}, "no RoI has an area"),
        (SR, {"model.roi_head.loss_adversarial.interval": 0}, "interval is 0"),
        (FAST, {"model.roi_head.bbox_head.loss_cls.type": "FocalLoss"}, "must be a CrossEntropyLoss"),
        (FAST, {"model.roi_head.bbox_head.loss_cls.use_sigmoid": True}, "must be a CrossEntropyLoss"),
        (FAST, {"model.roi_head.bbox_head.reg_class_agnostic": False}, "reg_class_agnostic must be True"),
        (FAST, {"model.roi_head.bbox_head.bbox_coder.type": "LegacyDeltaXYWHBBoxCoder"}, "another box coder"),
        (FAST, {"model.rpn_head.bbox_coder.type": "TBLRBBoxCoder"}, "SparseRPNHead cannot predict"),
        (FAST, {"model.roi_head.vote_iou": 0}, "vote_iou is 0"),
        (FAST, {"model.train_cfg.rcnn.assigner.ignore_wrt_candidates": False}, "must be True"),
    ],
)
def test_what_a_detector_cannot_honour_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        model_of(tiny_config(name, options))


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (dict(type="FeatureImitationLoss", mask="whole", psi=0.3), "shape the 'fine_grained' mask"),
        (dict(type="CWDLoss", temperature=0), "temperature is 0"),
        (dict(type="MGDLoss", drop=1), "drop is 1"),
        (dict(type="MobileNetV1", out_layers=(11, 5)), "in rising order"),
    ],
)
def test_what_a_part_cannot_honour_is_refused(part, message):
    with pytest.raises(InputError, match=message):
        MODELS.build(part)


def test_shuffledet_refuses_an_assigner():
    with pytest.raises(InputError, match=r"remove model\.train_cfg"):
        model_of(load_config(CONFIGS / "imitation/light.py", {"model.train_cfg": dict(assigner=dict(type="A"))}))


def test_on_a_cascade_the_error_says_what_is_supported():
    cfg = tiny_config(SR)
    cfg.model.roi_head.update(CASCADE)
    with pytest.raises(InputError, match=r"attaches to a Faster R-CNN.*Cascade R-CNN"):
        model_of(cfg)


@pytest.mark.parametrize(
    ("layer", "stride", "channels"), [("conv1", 2, 8), ("bn1", 2, 8), ("maxpool", 4, 8), ("layer2", 8, 16)]
)
def test_the_early_layer_is_measured_and_is_the_same_alone(layer, stride, channels):
    model, images = model_of(tiny_config(SR, {"model.sub_layer": layer})).eval(), batch([])[0]
    assert model.roi_head.sub_extractor.featmap_strides == [stride]
    early = model.extract_features(images).early
    assert early.shape == (1, channels, 96 // stride, 128 // stride)
    assert early.equal(model.early_layer.alone(model.backbone, images))  # a ReLU overwrites what bn1 gives


def test_a_target_that_does_not_line_up_is_refused():
    with pytest.raises(InputError, match="cannot dilate this backbone"):
        model_of(tiny_config(SR, {"model.backbone.conv_cfg": dict(type="Conv2dAdaptivePadding")}))


def test_an_rpn_with_classes_gets_the_real_labels_and_needs_no_early_layer(monkeypatch):
    cfg = tiny_config(FAST, {"model.roi_head.generator": None, "model.sub_layer": None})
    cfg.model.rpn_head = dict(
        type="FCOSHead", num_classes=3, in_channels=32, feat_channels=32, stacked_convs=1, strides=[4, 8, 16, 32, 64]
    )
    seen, targets = [], FCOSHead.get_targets
    monkeypatch.setattr(FCOSHead, "get_targets", lambda *args: seen.append(args[2][0].labels) or targets(*args))
    losses = model_of(cfg).loss(batch([])[0], [sample(MIXED_BOXES, labels=[2, 0, 1])])
    assert seen[0].tolist() == [2, 0, 1] and {"rpn_loss_cls", "loss_cls"} <= set(losses)


def test_the_discriminator_reads_rois_as_they_are_before_a_shared_head():
    shared = dict(type="ResLayer", depth=18, stage=3, stride=2)
    model = model_of(
        tiny_config(SR, {"model.roi_head.shared_head": shared, "model.roi_head.bbox_head.roi_feat_size": 4})
    )
    assert model.roi_head.discriminator(torch.zeros(3, 32, 7, 7)).shape == (3,)


def test_a_very_narrow_network_trains_in_the_layout_that_is_safe_for_it():
    def is_channels_last(width, training):
        model = MODELS.build(
            dict(
                type="ResNet",
                depth=18,
                base_channels=width,
                num_stages=2,
                strides=(1, 2),
                dilations=(1, 1),
                out_indices=(1,),
            )
        )
        model.train(training)
        accelerate(model)
        return not model.conv1.weight.is_contiguous()

    assert [is_channels_last(8, True), is_channels_last(8, False), is_channels_last(16, True)] == [False, True, True]


def test_a_sampler_that_scores_rois_is_given_the_maps():
    sampler = dict(type="OHEMSampler", num=8)
    model = model_of(tiny_config(SR, {"model.train_cfg.rcnn.sampler": sampler, "model.roi_head.separate": False}))
    with recording(model.roi_head.bbox_head) as calls:
        model.loss(*batch(MIXED_BOXES))
    assert len(calls[0][0]) > len(calls[-1][0]) == 8


@pytest.mark.parametrize(("share", "owner"), [(-1, 0), (0.2, -1)])
def test_the_share_in_an_ignored_region_is_an_option(share, owner):
    assigner = TASK_UTILS.build(
        dict(type="RegionAwareAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, ignore_iof_thr=share)
    )
    labels, priors = sample([], ignored=[[0, 0, 3, 10]]), InstanceData(priors=torch.tensor([[0, 0, 10, 10.0]]))
    assert assigner.assign(priors, labels.gt_instances, labels.ignored_instances).gt_inds.tolist() == [owner]


def test_a_run_that_had_unread_options_keeps_the_settings_it_really_had():
    unread = {
        "model.test_cfg.rcnn.nms": dict(type="soft_nms", min_score=0.01),
        "model.roi_head.bbox_head.loss_cls.type": "FocalLoss",
        "model.roi_head.bbox_head.reg_class_agnostic": False,
    }
    model = tiny_config(FAST, unread).model
    drop_unread_options(model)
    assert model_of(Config(dict(model=model))).roi_head.test_cfg == tiny_config(FAST).model.test_cfg.rcnn


def test_a_run_that_pooled_at_another_stride_than_its_layers_still_does():
    model = tiny_config(SR, {"model.sub_layer": "layer1"}).model
    assert model_of(Config(dict(model=model))).roi_head.sub_extractor.featmap_strides == [4]
    drop_unread_options(model)
    assert model_of(Config(dict(model=model))).roi_head.sub_extractor.featmap_strides == [2]
