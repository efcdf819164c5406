"""The one function from pixels to boxes, against MMDetection's own prediction code."""

import os

import numpy as np
import pytest
import torch
from helpers import CONFIGS, model_of, one_stage_config, sample, tiny_config, untrained_run, variant
from mmdet.apis import inference_detector, init_detector
from mmdet.models import RPNHead, StandardRoIHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import nn

from mmsrdet.engine.config import load_config
from mmsrdet.engine.models import load_model
from mmsrdet.export.onnx_graph import session_of
from mmsrdet.inference import Found, Predictor
from mmsrdet.inference.found import unmatched
from mmsrdet.inference.graph import why_no_graph
from mmsrdet.inference.tracing import trace
from mmsrdet.models.detections import ScoredBoxes
from mmsrdet.models.sr.roi_head import SRRoIHead
from mmsrdet.optimize import process
from mmsrdet.optimize.folding import fold_batch_norm

IMAGE = np.random.default_rng(0).integers(0, 256, (91, 117, 3), np.uint8)


def prepared(detector):
    data = dict(inputs=[torch.from_numpy(IMAGE).permute(2, 0, 1)], data_samples=[sample([], IMAGE.shape[:2])])
    return detector.data_preprocessor(data).values()


def as_found(instances):
    return Found(*(field.numpy() for field in ScoredBoxes.from_instances(instances)))


@torch.no_grad()
def by_its_own_predict(detector):
    return as_found(detector.predict(*prepared(detector))[0].pred_instances)


def assert_graph_gives(expected, run):
    model = Predictor(run.path, device="cpu", runtime="torch").model
    assert model.no_graph is None and len(expected) > 10 and unmatched(model([IMAGE])[0], expected) == 0


@pytest.mark.parametrize("kind", ["retina", "fcos", "atss", "gfl", "rtmdet"])
def test_one_stage_detectors_give_mmdets_boxes(kind, tmp_path):
    run = untrained_run(one_stage_config(kind), tmp_path)
    assert_graph_gives(by_its_own_predict(load_model(run)), run)


@pytest.mark.parametrize(
    "pad",
    [dict(size=(160, 128), pad_val=dict(img=(10, 114, 200))), dict(pad_to_square=True, pad_val=9, size_divisor=50)],
)
def test_a_pipeline_that_pads_gives_mmdets_boxes_in_the_file_too(pad, tmp_path):
    cfg = one_stage_config("rtmdet")
    cfg.test_dataloader.dataset.pipeline.insert(2, dict(type="Pad", **pad))
    run = untrained_run(cfg, tmp_path)
    detector = init_detector(run.config_file, str(run.weights), palette="random", device="cpu")
    expected = as_found(inference_detector(detector, IMAGE).pred_instances)
    assert_graph_gives(expected, run)
    exported = session_of(trace(Predictor(run.path, device="cpu", runtime="torch").model))
    assert unmatched(Found(*exported.run(None, {"image_bgr": IMAGE})), expected) == 0


def test_the_sparse_rpn_and_the_voting_head_with_their_additions_off_give_mmdets_boxes(tmp_path):
    stock = untrained_run(tiny_config("baselines/fpn_lean_r18.py"), tmp_path / "stock")
    head = dict(type="VotingRoIHead", small_area=32**2, separate=False, proposal_weight=0, vote_iou=None)
    options = {"model.type": "SRFasterRCNN", "model.rpn_head.type": "SparseRPNHead", "model.roi_head": head}
    ours, expected = variant(stock, tmp_path / "ours", options), by_its_own_predict(load_model(stock))
    assert_graph_gives(expected, ours)
    assert unmatched(by_its_own_predict(load_model(ours)), expected) == 0


@torch.no_grad()
def test_shuffledet_gives_the_boxes_of_mmdets_coder_and_nms(tmp_path):
    run = untrained_run(load_config(CONFIGS / "imitation/light.py"), tmp_path)
    detector = load_model(run)
    head, (pixels, _) = detector.bbox_head, prepared(detector)
    (logits,), (deltas,), (confidence,) = head(detector.extract_feat(pixels))
    (anchors,) = head.prior_generator.grid_priors([logits.shape[2:]], device="cpu")
    logits, deltas, confidence = (
        one[0].permute(1, 2, 0).reshape(len(anchors), -1) for one in (logits, deltas, confidence)
    )
    scores, labels = (logits.softmax(1) * confidence.sigmoid()).max(1)
    boxes = head.bbox_coder.decode(anchors, deltas, max_shape=IMAGE.shape[:2])
    candidates = InstanceData(bboxes=boxes, scores=scores, labels=labels)[scores > head.test_cfg.score_thr]
    assert len(candidates) <= head.test_cfg.nms_pre
    assert_graph_gives(as_found(BaseDenseHead._bbox_post_process(head, candidates, head.test_cfg)), run)


@MODELS.register_module(force=True)
class TrainsDifferentlyRPN(RPNHead):
    def loss_by_feat(self, *args, **kwargs):
        return {}


@MODELS.register_module(force=True)
class TrainsDifferentlyRoIHead(StandardRoIHead):
    def loss(self, *args, **kwargs):
        return {}


@MODELS.register_module(force=True)
class HalvesInPredict(SRRoIHead):
    def predict(self, *args, **kwargs):
        results = super().predict(*args, **kwargs)
        for found in results:
            found.scores = found.scores / 2
        return results


@MODELS.register_module(force=True)
class HalvesInDetect(SRRoIHead):
    def detect(self, features, proposals, shape, cfg):
        found = super().detect(features, proposals, shape, cfg)
        return found._replace(scores=found.scores / 2)


def test_a_subclass_that_leaves_prediction_alone_keeps_the_graph(tmp_path):
    heads = {"model.rpn_head.type": "TrainsDifferentlyRPN", "model.roi_head.type": "TrainsDifferentlyRoIHead"}
    run = untrained_run(tiny_config("baselines/base_r18.py", heads), tmp_path)
    assert_graph_gives(by_its_own_predict(load_model(run)), run)


def test_a_subclass_that_predicts_differently_is_never_missed(tmp_path):
    run = untrained_run(tiny_config("sr/sr_r18.py"), tmp_path / "plain")
    plain = by_its_own_predict(load_model(run))
    halved = Found(plain.boxes, plain.scores / 2, plain.labels)

    model = Predictor(
        variant(run, tmp_path / "a", {"model.roi_head.type": "HalvesInPredict"}).path, device="cpu", runtime="torch"
    ).model
    assert model.no_graph == "its HalvesInPredict has its own `predict` and no `detect` to match"
    assert unmatched(model([IMAGE])[0], halved) == 0 < unmatched(plain, halved)

    run = variant(run, tmp_path / "b", {"model.roi_head.type": "HalvesInDetect"})
    assert_graph_gives(halved, run)
    assert unmatched(by_its_own_predict(load_model(run)), halved) == 0
    exported = session_of(trace(Predictor(run.path, device="cpu", runtime="torch").model))
    assert unmatched(Found(*exported.run(None, {"image_bgr": IMAGE})), halved) == 0


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model.rpn_head.loss_cls.use_sigmoid": False}, "its RPNHead has other anchors, scores"),
        ({"model.roi_head.bbox_head.bbox_coder.type": "LegacyDeltaXYWHBBoxCoder"}, "another box coder"),
        ({"model.test_cfg.rcnn.nms.type": "soft_nms"}, "another kind of NMS"),
        ({"model.test_cfg.rpn.nms.max_num": 5}, "another kind of NMS"),
    ],
)
def test_what_the_graph_cannot_express_is_named(options, reason):
    assert reason in why_no_graph(model_of(tiny_config("baselines/base_r18.py", options)), [])


def test_timms_batch_norm_and_a_pair_that_levels_share_are_folded():
    from timm.layers import BatchNormAct2d

    torch.manual_seed(0)
    shared, first, second = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.BatchNorm2d(2)
    model = nn.ModuleList([nn.Sequential(nn.Conv2d(2, 2, 1), BatchNormAct2d(2)), shared, first, second])

    def run(x):
        return torch.cat([model[0](x), model[0](2 * x), model[2](model[1](x)), model[3](model[1](-x))])

    run(torch.randn(4, 2, 4, 4) * 3 + 1)
    model.eval()
    before = run(x := torch.randn(1, 2, 4, 4))
    fold_batch_norm(model, lambda: run(x))
    torch.testing.assert_close(run(x), before)
    assert [type(model[0][1]), model[2], model[3]] == [nn.ReLU, first, second]


def test_the_predictor_leaves_the_process_as_it_was(base_run, monkeypatch):
    for name in process._KERNEL_CACHES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(process, "ctypes", None)  # through which malloc would be set
    Predictor(base_run.path, device="cpu", runtime="torch")(IMAGE)
    assert os.environ.keys().isdisjoint(process._KERNEL_CACHES)
