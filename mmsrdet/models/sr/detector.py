"""Faster R-CNN with feature super-resolution (Noh et al., ICCV 2019)."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
from mmdet.models import RPNHead
from mmdet.models.detectors import TwoStageDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.utils import InstanceList
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...errors import InputError
from ...state_dicts import load_weights
from ..detections import Features
from ..frozen_cache import Frozen, FrozenCache
from ..modes import evaluating, recording
from ..training_model import TrainingModel, class_of
from .early_layer import EarlyLayer
from .roi_head import SRRoIHead, Supervision
from .target import check_target, halve

PARTS = ("backbone", "rpn", "large_predictor", "small_predictor", "generator", "discriminator")
_TRAINING_ONLY = ("roi_head.discriminator.", "roi_head.loss_adversarial.")


@MODELS.register_module()
class SRFasterRCNN(TrainingModel, TwoStageDetector):
    """Feeds an `SRRoIHead` the early layer, and in training the half-size and target maps.

    The `rpn_head` may be any dense head. One with a `num_classes` above 1 trains on the real labels, and its
    proposals carry labels.

    Args:
        sub_layer: the module of the backbone whose output the generator reads, such as "relu"
            (ResNet's conv1) or "conv4.dw" (MobileNet). Its stride and channels are measured.
        trainable: which of `PARTS` train. "backbone" includes the neck.
        cache_mb: memory for the outputs of a frozen backbone and RPN, on the CPU only.
        check_sub_stride: False pools at the RoI head's `sub_stride` even if that is not the layer's stride.
    """

    def __init__(
        self,
        *,
        rpn_head: dict | None = None,
        roi_head: dict | None = None,
        sub_layer: str | None = None,
        target_neck: dict | None = None,
        trainable: Sequence[str] = PARTS,
        cache_mb: float = 2048,
        check_sub_stride: bool = True,
        **detector: Any,
    ) -> None:
        one_box_head = roi_head and isinstance(roi_head.get("bbox_head"), dict) and not roi_head.get("mask_head")
        if not (rpn_head and roi_head and one_box_head and _is_kind(roi_head, SRRoIHead)):
            raise InputError(
                "SRFasterRCNN needs an rpn_head, and an SRRoIHead with one bbox_head. Feature super-resolution "
                "attaches to a Faster R-CNN, with or without an FPN; Cascade R-CNN, Mask R-CNN and "
                "one-stage detectors are not supported"
            )
        super().__init__(**detector)  # the heads are built below, once the backbone has been measured
        self.early_layer = None if sub_layer is None else EarlyLayer.measure(self.backbone, sub_layer)
        if _is_kind(rpn_head, RPNHead):
            rpn_head = {**rpn_head, "num_classes": 1}
        self.rpn_head = self._build_head(rpn_head, "rpn")
        self.roi_head = self._build_head(self._with_measures(roi_head, check_sub_stride), "rcnn")
        if self.roi_head.supervised and target_neck is None:
            raise InputError("SRFasterRCNN: the content and adversarial losses need a target_neck")
        if unknown := set(trainable) - set(PARTS):
            raise InputError(f"SRFasterRCNN: trainable has {sorted(unknown)}; choose from {PARTS}")
        self.target_neck: nn.Module | None = MODELS.build(target_neck) if target_neck else None
        if self.target_neck is not None and self.roi_head.supervised:
            check_target(self.target_neck, self._extractor())
        self.trainable = tuple(trainable)
        self.cache = FrozenCache(cache_mb, self.data_preprocessor.pad_size_divisor)
        for module in self._frozen_modules():
            module.requires_grad_(False)

    def _build_head(self, head: dict, part: str) -> Any:
        train_cfg = None if self.train_cfg is None else self.train_cfg.get(part)
        return MODELS.build(ConfigDict({**head, "train_cfg": train_cfg, "test_cfg": self.test_cfg[part]}))

    def _with_measures(self, roi_head: dict, check_sub_stride: bool) -> dict:
        """The RoI head's config with the early layer's stride and channels, which it need not state."""
        generator, early = roi_head.get("generator"), self.early_layer
        if generator is None:
            return roi_head
        if early is None:
            raise InputError("SRFasterRCNN: a generator needs a sub_layer, the module of the backbone that it reads")
        stride = early.stride if check_sub_stride else roi_head["sub_stride"]
        for option, stated, measured in [
            ("sub_stride", roi_head.get("sub_stride"), stride),
            ("generator.sub_channels", generator.get("sub_channels"), early.channels),
        ]:
            if stated not in (None, measured):
                raise InputError(
                    f"SRFasterRCNN: roi_head.{option} is {stated}, but that of the sub_layer {early.name!r} is "
                    f"{measured}; leave it out, or set it to None, to have it measured"
                )
        return {**roi_head, "sub_stride": stride, "generator": {**generator, "sub_channels": early.channels}}

    def _frozen_modules(self) -> set[nn.Module]:
        head = self.roi_head
        parts = {
            "backbone": list(self._extractor()),
            "rpn": [self.rpn_head],
            "large_predictor": head.predictor(small=False),
            "small_predictor": head.predictor(small=True),
            "generator": [head.generator],
            "discriminator": [head.discriminator],
        }
        # A unified predictor is both the large and the small one, and trains if either does.
        training = {module for name in self.trainable for module in parts[name]}
        return {module for part in parts.values() for module in part if module is not None} - training

    def _extractor(self) -> nn.Sequential:
        return nn.Sequential(self.backbone, *([self.neck] if self.with_neck else []))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen_modules():
            module.eval()
        return self

    def extract_features(self, images: Tensor) -> Features:
        """The maps of (N, 3, H, W) normalised images, from one pass of the backbone."""
        if self.early_layer is None:
            return Features(self.extract_feat(images))
        with recording(self.backbone.get_submodule(self.early_layer.name)) as outputs:
            pyramid = self.extract_feat(images)
        return Features(pyramid, outputs[0])

    def _early_map(self, images: Tensor) -> Tensor | None:
        return None if self.early_layer is None else self.early_layer.alone(self.backbone, images)

    @property
    def _teaching(self) -> bool:
        return self.roi_head.supervised and "generator" in self.trainable

    @property
    def _proposal_cfg(self) -> dict:
        return self.train_cfg.get("rpn_proposal", self.test_cfg.rpn)

    def _propose(self, maps: Sequence[Tensor], samples: SampleList) -> InstanceList:
        metas = [sample.metainfo for sample in samples]
        return self.rpn_head.predict_by_feat(*self.rpn_head(maps), batch_img_metas=metas, cfg=self._proposal_cfg)

    @torch.no_grad()
    def _teaching_maps(self, images: Tensor) -> list[list[Tensor]]:
        """The half-size image's maps and the target's. Neither moves the backbone or its statistics."""
        if self.target_neck is None or not self._teaching:
            return [[], []]
        with evaluating(self._extractor()):
            return [list(self.extract_feat(halve(images))), list(self.target_neck(self._extractor(), images))]

    def _frozen(self, images: Tensor, samples: SampleList) -> Frozen:
        maps = list(self.extract_feat(images))
        return Frozen([maps, *self._teaching_maps(images)], self._propose(maps, samples))

    def _rpn_loss(self, pyramid: Sequence[Tensor], samples: SampleList) -> tuple[dict[str, Any], InstanceList]:
        if self.rpn_head.num_classes == 1:
            samples = _classless(samples)
        losses, proposals = self.rpn_head.loss_and_predict(pyramid, samples, self._proposal_cfg)
        return {name if "rpn" in name else f"rpn_{name}": value for name, value in losses.items()}, proposals

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Any]:
        images, samples = batch_inputs, batch_data_samples
        losses: dict[str, Any] = {}
        if {"backbone", "rpn"}.isdisjoint(self.trainable):
            (pyramid, half, target), proposals = self.cache(self._frozen, images, samples)
            features = Features(pyramid, self._early_map(images))  # too large to keep, and cheap to make again
        else:
            features = self.extract_features(images)
            half, target = self._teaching_maps(images)
            losses, proposals = self._rpn_loss(features.pyramid, samples)
        supervision = None
        if self._teaching:
            with torch.no_grad(), evaluating(self.backbone):
                supervision = Supervision(Features(half, self._early_map(halve(images))), target)
        return losses | self.roi_head.loss(features, proposals, samples, supervision)

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True) -> SampleList:
        features = self.extract_features(batch_inputs)
        if "proposals" in batch_data_samples[0]:
            proposals = [sample.proposals for sample in batch_data_samples]
        else:
            proposals = self.rpn_head.predict(features.pyramid, batch_data_samples, rescale=False)
        results = self.roi_head.predict(features, proposals, batch_data_samples, rescale=rescale)
        return self.add_pred_to_datasample(batch_data_samples, results)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> tuple:
        features = self.extract_features(batch_inputs)
        proposals = self.rpn_head.predict(features.pyramid, batch_data_samples, rescale=False)
        return (self.roi_head.forward(features, proposals, batch_data_samples),)

    @classmethod
    def deployed_config(cls, cfg: dict) -> dict:
        cfg = copy.deepcopy(cfg)
        for key in ("target_neck", "trainable", "cache_mb"):
            cfg.pop(key, None)
        for key in ("discriminator", "loss_content", "loss_adversarial"):
            cfg["roi_head"].pop(key, None)
        return cfg

    @classmethod
    def deployed_state(cls, cfg: dict, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return {key: value for key, value in state.items() if not key.startswith(_TRAINING_ONLY)}

    def start_from(self, state: dict[str, Tensor], source: str) -> None:
        addable = ("roi_head.generator.", *_TRAINING_ONLY)
        added = tuple(part for part in addable if not any(key.startswith(part) for key in state))
        load_weights(self, state, source, spare=_TRAINING_ONLY, optional=added)


def _is_kind(cfg: dict, base: type) -> bool:
    kind = class_of(cfg)
    return kind is not None and issubclass(kind, base)


def _classless(samples: SampleList) -> SampleList:
    """The RPN's view of the labels: every object is of class 0."""
    views = []
    for sample in samples:
        truth = sample.gt_instances
        view: DetDataSample = sample.new()
        view.gt_instances = InstanceData(bboxes=truth.bboxes, labels=torch.zeros_like(truth.labels))
        views.append(view)
    return views
