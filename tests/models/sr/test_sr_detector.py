import copy

import pytest
import torch
from helpers import MIXED_BOXES, batch, model_of, parts, reached, sample, tiny_config
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.structures import InstanceData
from torch import nn

from mmsrdet.engine.precision import keep_boxes_in_float32
from mmsrdet.errors import InputError
from mmsrdet.models.modes import recording
from mmsrdet.models.sr.roi_head import Supervision
from mmsrdet.models.sr.target import halve, pool_target

SMALL_LOSSES = {"loss_small_cls", "loss_small_bbox"}
SR_LOSSES = SMALL_LOSSES | {"loss_content", "loss_gen", "loss_dis"}


def sr_model(stage=None, **options):
    """With a generator that is no longer the identity, and a discriminator that learns on every step."""
    model = model_of(tiny_config("sr/sr_r18.py", {"model.roi_head.loss_adversarial.interval": 1} | options), stage)
    if model.roi_head.generator is not None:
        nn.init.normal_(model.roi_head.generator.widen.weight, std=0.1)
    return model


@pytest.mark.parametrize("kind", ["SRGenerator", "PerceptualGANGenerator", "BottleneckGenerator"])
def test_a_generator_starts_as_the_identity_and_learns_to_read_the_sub_features(kind):
    torch.manual_seed(0)
    generator = MODELS.build(dict(type=kind, channels=6, sub_channels=4, hidden=8))
    features, sub = torch.randn(5, 6, 7, 7), torch.randn(5, 4, 7, 7, requires_grad=True)
    resolved = generator(features, generator.encode_sub(sub))
    torch.testing.assert_close(resolved, features)
    resolved.square().sum().backward()
    torch.optim.SGD(generator.parameters(), lr=0.01).step()
    assert torch.autograd.grad(generator(features, generator.encode_sub(sub)).square().sum(), sub)[0].any()


def test_the_papers_generator_has_the_papers_layers():
    generator = MODELS.build(dict(type="SRGenerator", channels=16, sub_channels=4))
    shapes = [tuple(module.weight.shape) for module in generator.modules() if isinstance(module, nn.Conv2d)]
    assert shapes == [(512, 4, 3, 3), (16, 512, 1, 1), *[(32, 32, 3, 3)] * 6]


def test_each_loss_reaches_its_own_parts():
    model = sr_model()
    model.roi_head.generator.eval()  # its batch statistics would tie S½ to S¹
    losses = model.loss(*batch(MIXED_BOXES, MIXED_BOXES))
    expected = {
        "loss_content": {"generator"},
        "loss_gen": {"generator"},
        "loss_dis": {"discriminator"},
        "loss_small_cls": {"generator", "small_bbox_head", "backbone"},
        "loss_small_bbox": {"generator", "small_bbox_head", "backbone"},
        "loss_cls": {"bbox_head", "backbone"},
        "loss_bbox": {"bbox_head", "backbone"},
    }
    assert {name: parts(reached(model, losses[name])) for name in expected} == expected


@pytest.mark.parametrize(
    ("stage", "separate", "moved"),
    [
        ("base", True, {"backbone", "rpn_head", "bbox_head"}),
        ("sr", True, {"generator", "discriminator", "small_bbox_head", "loss_adversarial"}),
        ("sr", False, {"generator", "discriminator", "bbox_head", "loss_adversarial"}),
        ("finetune", True, {"bbox_head", "small_bbox_head"}),
    ],
)
def test_each_stage_moves_its_own_weights_and_statistics(stage, separate, moved):
    model = sr_model(stage, **({} if separate else {"model.roi_head.separate": False}))
    model = copy.deepcopy(model.eval()).train()
    before = copy.deepcopy(model.state_dict())
    model.parse_losses(model.loss(*batch(MIXED_BOXES, MIXED_BOXES)))[0].backward()
    torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=0.1).step()
    assert parts(key for key, value in model.state_dict().items() if not torch.equal(value, before[key])) == moved


def test_supervision_compares_the_half_size_result_with_the_full_size_target():
    model = sr_model("sr").eval()
    images, head = batch([])[0], model.roi_head
    # Too small for the content loss; eligible and fake; eligible, fake and real; real alone.
    rois = torch.tensor([[0, 8, 8, 24, 24], [0, 8, 8, 40, 40], [0, 20, 10, 84, 74], [0, 20, 10, 85, 74.0]])
    half = model.extract_features(halve(images))
    target = model.target_neck(model.backbone, images)
    _, losses = head._route(model.extract_features(images), rois, Supervision(half, target))

    halved = torch.cat([rois[:, :1], rois[:, 1:] / 2], dim=1)
    s = head.generator(head.bbox_roi_extractor(half.pyramid, halved), head.sub_extractor([half.early], halved))
    t = head.bbox_roi_extractor(target, rois - torch.tensor([0, 8, 8, 8, 8]))  # half a cell back
    fake, real = head.discriminator(s[:3]).sigmoid(), head.discriminator(t[2:]).sigmoid()
    torch.testing.assert_close(losses["loss_content"], 5 * (s[1:3] - t[1:3]).square().mean())
    torch.testing.assert_close(losses["loss_gen"], -fake.log().mean())
    torch.testing.assert_close(losses["loss_dis"], -real.log().mean() - (1 - fake).log().mean())


def test_each_predictors_loss_is_a_mean_over_its_own_rois():
    model = sr_model("finetune")
    for head in model.roi_head.bbox_head, model.roi_head.small_bbox_head:
        for weight in head.parameters():
            nn.init.zeros_(weight)
    images, samples = batch([[10, 10, 30, 30]])
    # With the box itself, three small RoIs: the second is off by a tenth, which is a target of 1.
    proposals = [InstanceData(bboxes=torch.tensor([[12, 10, 32, 30], [60, 60, 70, 70], [60, 0, 120, 60.0]]))]
    losses = model.roi_head.loss(model.extract_features(images), proposals, samples)
    uniform = torch.tensor(81.0).log().item()
    expected = dict(loss_cls=uniform, loss_bbox=0, loss_small_cls=uniform, loss_small_bbox=2 * 1 / 3)
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, abs=1e-5)


def test_rois_are_routed_by_area_and_come_back_in_order():
    model = sr_model().eval()
    head, maps = model.roi_head, model.extract_features(batch([])[0])
    nn.init.constant_(head.bbox_head.fc_cls.bias, -100)
    nn.init.constant_(head.small_bbox_head.fc_cls.bias, 100)
    rois = torch.tensor([[0, 0, 0, 32, 32.1], [0, 0, 0, 32, 32], [0, 0, 0, 90, 90], [0, 0, 0, 100, 10]])
    with recording(head.generator) as calls:
        together = head._bbox_forward(maps, rois)["cls_score"]
    assert [len(resolved) for resolved in calls] == [2]
    assert (together[:, 0] > 0).tolist() == [False, True, False, True]
    torch.testing.assert_close(together, torch.cat([head._bbox_forward(maps, roi[None])["cls_score"] for roi in rois]))


def test_inference_runs_the_backbone_once_and_no_discriminator():
    model = sr_model().eval()
    with recording(model.backbone) as passes, recording(model.roi_head.discriminator) as judged:
        model.predict(*batch([]))
    assert (len(passes), len(judged)) == (1, 0)


@pytest.mark.parametrize("small_area", [0, 32**2, 1e9], ids=["no small RoIs", "both", "no large RoIs"])
@pytest.mark.parametrize("boxes", [[], MIXED_BOXES], ids=["no boxes", "boxes"])
def test_every_batch_gives_every_loss_and_every_gradient(boxes, small_area):
    model = sr_model(**{"model.roi_head.small_area": small_area})
    losses = model.loss(*batch(boxes, []))
    assert set(losses) == SR_LOSSES | {"loss_cls", "loss_bbox", "loss_rpn_cls", "loss_rpn_bbox"}
    model.parse_losses(losses)[0].backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    assert all(value.isfinite().all() for value in model.state_dict().values())
    assert len(model.eval().predict(*batch(boxes, []))) == 2


def test_frozen_work_is_done_once_for_each_image():
    model, (images, samples) = sr_model("sr"), batch(MIXED_BOXES, [])

    def step(images):
        torch.manual_seed(0)
        with recording(model.backbone.layer3) as passes, recording(model.roi_head.bbox_head) as large:
            losses = model.loss(images, samples)
        assert set(losses) == SR_LOSSES and not large
        return len(passes), losses

    first, again, changed = step(images), step(images), step(torch.stack([images[0], images[1].flip(2)]))
    assert (first[0], again[0], changed[0]) == (6, 0, 3)
    torch.testing.assert_close(first[1], again[1], atol=0, rtol=0)


def test_the_cache_keeps_to_its_budget():
    model = sr_model("sr", **{"model.cache_mb": 0.02})
    model.loss(*batch([], [], []))
    assert len(model.cache.entries) == 1


def test_from_a_base_detector_the_sr_model_starts_with_the_same_detections():
    base = model_of(tiny_config("baselines/base_r18.py", {"model.test_cfg.rcnn.score_thr": 0})).eval()
    model = model_of(tiny_config("sr/sr_r18.py", {"model.test_cfg.rcnn.score_thr": 0}), "sr").eval()
    model.start_from(base.state_dict(), "base.pth")
    ours, theirs = (one.predict(*batch([]))[0].pred_instances for one in (model, base))
    assert len(theirs) == 100
    torch.testing.assert_close(ours.scores, theirs.scores)
    with pytest.raises(InputError, match=r"base\.pth does not fit.*lacks rpn_head"):
        model.start_from({k: v for k, v in base.state_dict().items() if "rpn_cls" not in k}, "base.pth")


def test_under_bfloat16_rois_and_losses_stay_in_float32():
    model = sr_model()
    keep_boxes_in_float32(model)
    seen = []
    model.roi_head.bbox_roi_extractor.roi_layers[0].register_forward_pre_hook(
        lambda _, args: seen.append(args[1].dtype)
    )
    with torch.autocast("cpu"):
        total, losses = model.parse_losses(model.loss(*batch(MIXED_BOXES)))
    total.backward()
    assert {loss.dtype for loss in losses.values()} | set(seen) == {torch.float32}


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("model.sub_layer", "conv9", "no sub_layer 'conv9'"),
        ("model.target_neck", None, "need a target_neck"),
        ("model.target_neck.form", "best", "form is 'best'"),
        ("model.roi_head.discriminator", None, "both discriminator and loss_adversarial"),
        ("model.trainable", ["head"], "trainable has"),
    ],
)
def test_wrong_wiring_is_refused(option, value, message):
    with pytest.raises(InputError, match=message):
        sr_model(**{option: value})


@pytest.mark.parametrize("boxes", [[], [[0, 0, 10, 10]]])
def test_ignored_regions_are_not_background_and_take_no_positive(boxes):
    assigner = TASK_UTILS.build(dict(type="RegionAwareAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5))
    labels = sample(boxes, ignored=[[0, 0, 50, 50]])
    priors = InstanceData(priors=torch.tensor([[0, 0, 10, 10], [30, 30, 40, 40], [45, 45, 70, 70.0]]))
    result = assigner.assign(priors, labels.gt_instances, labels.ignored_instances)
    assert result.gt_inds.tolist() == [1 if boxes else -1, -1, 0]


def test_on_a_pyramid_the_target_comes_from_the_level_of_the_halved_roi():
    cfg, method = tiny_config("baselines/fpn_r18.py"), tiny_config("sr/sr_r18.py").model
    cfg.model.update(type=method.type, sub_layer="relu", target_neck=method.target_neck)
    cfg.model.roi_head.update({key: value for key, value in method.roi_head.items() if not key.startswith("bbox")})
    model = model_of(cfg)
    maps = [torch.full((1, 32, 64, 64), float(level)) for level in range(4)]
    rois = torch.tensor([[0, 0, 0, 230, 230], [0, 0, 0, 120, 120], [0, 0, 0, 460, 460.0]])
    assert pool_target(model.roi_head.bbox_roi_extractor, maps, rois)[:, 0, 0, 0].tolist() == pytest.approx([1, 0, 2])
    assert parts(reached(model.eval(), model.loss(*batch(MIXED_BOXES))["loss_content"])) == {"generator"}
