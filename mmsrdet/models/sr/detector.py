"""Faster R-CNN with feature super-resolution (Noh et al., ICCV 2019)."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
from mmdet.models.detectors import TwoStageDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...errors import InputError
from ...runs.weights import load_weights
from ..frozen_cache import Frozen, FrozenCache
from ..modes import evaluating, recording, run_up_to
from ..training_model import TrainingModel
from .roi_head import SRRoIHead
from .target import halve

PARTS = ("backbone", "rpn", "large_predictor", "small_predictor", "generator", "discriminator")
_TRAINING_ONLY = ("roi_head.discriminator.", "roi_head.loss_adversarial.")


@MODELS.register_module()
class SRFasterRCNN(TrainingModel, TwoStageDetector):
    """Feeds an `SRRoIHead` the early layer, and in training the half-size and target maps.

    Args:
        sub_layer: the module of the backbone whose output the generator reads, such as "relu"
            (ResNet's conv1) or "conv4.dw" (MobileNet).
        trainable: which of `PARTS` train. "backbone" includes the neck.
        cache_mb: memory for the outputs of a frozen backbone and RPN, on the CPU only.
    """

    def __init__(
        self,
        *,
        sub_layer: str,
        target_neck: dict | None = None,
        trainable: Sequence[str] = PARTS,
        cache_mb: float = 2048,
        **detector: Any,
    ) -> None:
        super().__init__(**detector)
        if not isinstance(self.roi_head, SRRoIHead):
            raise InputError("SRFasterRCNN: roi_head must be an SRRoIHead")
        if self.roi_head.supervised and target_neck is None:
            raise InputError("SRFasterRCNN: the content and adversarial losses need a target_neck")
        if unknown := set(trainable) - set(PARTS):
            raise InputError(f"SRFasterRCNN: trainable has {sorted(unknown)}; choose from {PARTS}")
        if sub_layer not in dict(self.backbone.named_modules()):
            names = ", ".join(name for name, _ in self.backbone.named_children())
            raise InputError(f"SRFasterRCNN: the backbone has no sub_layer {sub_layer!r}; it has {names}")
        self.sub_layer = sub_layer
        self.target_neck = MODELS.build(target_neck) if target_neck else None
        self.trainable = tuple(trainable)
        self.cache = FrozenCache(cache_mb, self.data_preprocessor.pad_size_divisor)
        for module in self._frozen_modules():
            module.requires_grad_(False)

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

    def extract_with_sub(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The usual maps, and the early layer's if there is a generator to read it."""
        with recording(self.backbone.get_submodule(self.sub_layer)) as outputs:
            maps = list(self.extract_feat(images))
        return maps, outputs[:1] if self.roi_head.generator is not None else []

    def _sub_alone(self, images: Tensor) -> list[Tensor]:
        if self.roi_head.generator is None:
            return []
        return [run_up_to(self.backbone, self.backbone.get_submodule(self.sub_layer), images)]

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
        if not self._teaching:
            return [[], []]
        assert self.target_neck is not None
        with evaluating(self._extractor()):
            return [list(self.extract_feat(halve(images))), list(self.target_neck(self._extractor(), images))]

    def _frozen(self, images: Tensor, samples: SampleList) -> Frozen:
        maps = list(self.extract_feat(images))
        return Frozen([maps, *self._teaching_maps(images)], self._propose(maps, samples))

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Any]:
        images, samples = batch_inputs, batch_data_samples
        losses = {}
        if {"backbone", "rpn"}.isdisjoint(self.trainable):
            (maps, half, target), proposals = self.cache(self._frozen, images, samples)
            sub = self._sub_alone(images)  # too large to keep, and cheap to make again
        else:
            maps, sub = self.extract_with_sub(images)
            half, target = self._teaching_maps(images)
            losses, proposals = self.rpn_head.loss_and_predict(maps, _classless(samples), self._proposal_cfg)
        if half:
            with torch.no_grad(), evaluating(self.backbone):
                half = half + self._sub_alone(halve(images))
        return losses | self.roi_head.loss(maps + sub, proposals, samples, half, target)

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True) -> SampleList:
        maps, sub = self.extract_with_sub(batch_inputs)
        if "proposals" in batch_data_samples[0]:
            proposals = [sample.proposals for sample in batch_data_samples]
        else:
            proposals = self.rpn_head.predict(maps, batch_data_samples, rescale=False)
        results = self.roi_head.predict(maps + sub, proposals, batch_data_samples, rescale=rescale)
        return self.add_pred_to_datasample(batch_data_samples, results)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> tuple:
        maps, sub = self.extract_with_sub(batch_inputs)
        proposals = self.rpn_head.predict(maps, batch_data_samples, rescale=False)
        return (self.roi_head.forward(maps + sub, proposals, batch_data_samples),)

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
        new = tuple(
            part for part in ("roi_head.generator.", *_TRAINING_ONLY) if not any(key.startswith(part) for key in state)
        )
        fresh = {key: value for key, value in self.state_dict().items() if key.startswith(new)}
        load_weights(self, state | fresh, source, spare=_TRAINING_ONLY)


def _classless(samples: SampleList) -> SampleList:
    """The RPN's view of the labels: every object is of class 0."""
    views = []
    for sample in samples:
        truth = sample.gt_instances
        view: DetDataSample = sample.new()
        view.gt_instances = InstanceData(bboxes=truth.bboxes, labels=torch.zeros_like(truth.labels))
        views.append(view)
    return views
