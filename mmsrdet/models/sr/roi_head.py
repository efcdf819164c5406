"""The RoI head of Noh et al.: small RoIs are super-resolved and go to a predictor of their own.

A RoI is (image, x1, y1, x2, y2) in pixels of the full-size input. `Maps` are one image batch's
feature maps, with the early ("sub") layer's last if the head has a generator.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.models.utils import unpack_gt_instances
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...errors import InputError
from ..pooling import pool_levels, take
from ..selection import where

Maps = Sequence[Tensor]


def roi_area(rois: Tensor) -> Tensor:
    return (rois[:, 3] - rois[:, 1]) * (rois[:, 4] - rois[:, 2])


def halve_rois(rois: Tensor) -> Tensor:
    return rois * rois.new_tensor([1, 0.5, 0.5, 0.5, 0.5])


def widen(rois: Tensor, margin: float) -> Tensor:
    """With each side moved out by this share of the RoI's width or height."""
    if not margin:
        return rois
    extra = (rois[:, 3:] - rois[:, 1:3]) * margin
    return torch.cat([rois[:, :1], rois[:, 1:3] - extra, rois[:, 3:] + extra], dim=1)


def _build(cfg: dict | None, **defaults: Any) -> Any:
    return None if cfg is None else MODELS.build(cfg, default_args=defaults)


def _trains(module: nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


@MODELS.register_module()
class SRRoIHead(StandardRoIHead):
    """With no generator and one predictor, this is `StandardRoIHead`, weight for weight.

    Args:
        small_area: t_main. A RoI of at most this area is small.
        separate: give small RoIs their own predictor (`shared_head` and `bbox_head`).
        sub_stride: the stride of the early layer that the generator reads.
        margin: features are pooled from this much beyond each side of a RoI, as a share of its size.
    """

    def __init__(
        self,
        *,
        bbox_roi_extractor: dict,
        bbox_head: dict,
        small_area: float,
        shared_head: dict | None = None,
        separate: bool = True,
        generator: dict | None = None,
        sub_stride: int = 2,
        margin: float = 0.0,
        discriminator: dict | None = None,
        loss_content: dict | None = None,
        loss_adversarial: dict | None = None,
        **standard: Any,
    ) -> None:
        super().__init__(
            bbox_roi_extractor=bbox_roi_extractor, bbox_head=bbox_head, shared_head=shared_head, **standard
        )
        if self.with_mask:
            raise InputError("SRRoIHead predicts boxes only; remove its mask_head")
        if (discriminator is None) != (loss_adversarial is None):
            raise InputError("SRRoIHead: give both discriminator and loss_adversarial, or neither")
        if generator is None and (loss_content or loss_adversarial):
            raise InputError("SRRoIHead: loss_content and loss_adversarial need a generator")
        self.small_area, self.margin = small_area, margin
        self.small_shared_head = _build(shared_head if separate else None)
        self.small_bbox_head = _build(bbox_head if separate else None)
        channels = bbox_roi_extractor["out_channels"]
        self.generator = _build(generator, channels=channels)
        self.sub_extractor = None
        if generator is not None:
            pools_raw_map = isinstance(self.generator.encode_sub, nn.Identity)
            width = generator["sub_channels"] if pools_raw_map else channels
            self.sub_extractor = _build({**bbox_roi_extractor, "featmap_strides": [sub_stride], "out_channels": width})
        roi_size = self.bbox_roi_extractor.roi_layers[0].output_size[0]
        self.discriminator = _build(discriminator, channels=channels, roi_size=roi_size)
        self.loss_content = _build(loss_content)
        self.loss_adversarial = _build(loss_adversarial)

    @property
    def supervised(self) -> bool:
        """Whether training needs the half-size maps and the target's."""
        return self.loss_content is not None or self.loss_adversarial is not None

    def predictor(self, *, small: bool) -> list[nn.Module]:
        """The modules that turn RoI features into scores and boxes, in order."""
        if small and self.small_bbox_head is not None:
            modules = [self.small_shared_head, self.small_bbox_head]
        else:
            modules = [getattr(self, "shared_head", None), self.bbox_head]
        return [module for module in modules if module is not None]

    def _predict(self, features: Tensor, *, small: bool) -> tuple[Tensor, Tensor]:
        *shared, head = self.predictor(small=small)
        return head(shared[0](features) if shared else features)

    def _pool(self, maps: Maps, rois: Tensor) -> Tensor:
        return self.bbox_roi_extractor(maps[: self.bbox_roi_extractor.num_inputs], widen(rois, self.margin))

    def _generate(self, *views: tuple[Tensor, Maps, Tensor]) -> Tensor:
        """S for each view's pooled features, maps and RoIs, joined, from one call of the generator."""
        features = torch.cat([pooled for pooled, _, _ in views])
        # With no RoIs, training still runs the generator so that every rank has its gradients.
        if self.generator is None or not (self.training or torch.jit.is_tracing() or len(features)):
            return features
        assert self.sub_extractor is not None
        subs = [
            self.sub_extractor([self.generator.encode_sub(maps[-1])], widen(rois, self.margin))
            for _, maps, rois in views
        ]
        return self.generator(features, torch.cat(subs))

    def resolve(self, maps: Maps, rois: Tensor) -> Tensor:
        """S for these RoIs, whatever their size."""
        return self._generate((self._pool(maps, rois), maps, rois))

    def pool_target(self, maps: Maps, rois: Tensor) -> Tensor:
        """T¹. On a pyramid it is read from the level that the halved RoI uses."""
        wide = widen(rois, self.margin)
        return pool_levels(self.bbox_roi_extractor, maps, wide, halve_rois(wide))

    def _large_and_small(self, rois: Tensor) -> tuple[Tensor, Tensor]:
        small = roi_area(rois) <= self.small_area
        return where(~small), where(small)

    def _bbox_forward(self, x: Maps, rois: Tensor) -> dict[str, Tensor]:
        large, small = self._large_and_small(rois)
        features = self._pool(x, rois)
        plain, resolved = take(features, large), self._generate((take(features, small), x, rois[small]))
        if self.small_bbox_head is None:
            outputs = [self._predict(torch.cat([plain, resolved]), small=False)]
        else:
            outputs = [self._predict(plain, small=False), self._predict(resolved, small=True)]
        order = torch.cat([large, small]).argsort()
        scores, deltas = (torch.cat(parts)[order] for parts in zip(*outputs, strict=True))
        return {"cls_score": scores, "bbox_pred": deltas}

    def _sample(self, proposals: InstanceList, samples: SampleList) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The RoIs to train on, and the box head's four targets for them."""
        sampled = []
        for found, truth, ignored in zip(proposals, *unpack_gt_instances(samples)[:2], strict=True):
            priors = InstanceData(priors=found.bboxes)
            sampled.append(self.bbox_sampler.sample(self.bbox_assigner.assign(priors, truth, ignored), priors, truth))
        return bbox2roi([result.priors for result in sampled]), self.bbox_head.get_targets(sampled, self.train_cfg)

    def _predictor_losses(
        self, features: Tensor, rois: Tensor, targets: Sequence[Tensor], chosen: Tensor, *, small: bool
    ) -> dict[str, Tensor]:
        scores, deltas = self._predict(features, small=small)
        losses = self.bbox_head.loss(scores, deltas, rois[chosen], *(target[chosen] for target in targets))
        prefix = "loss_small" if small else "loss"
        # With no RoIs mmdet leaves the key out; the empty sum keeps it, tied to the graph.
        return {f"{prefix}_cls": losses.get("loss_cls", scores.sum()), f"{prefix}_bbox": losses["loss_bbox"]}

    def loss(
        self,
        x: Maps,
        rpn_results_list: InstanceList,
        batch_data_samples: SampleList,
        half: Maps = (),
        target: Maps = (),
    ) -> dict[str, Tensor]:
        """`half` are the half-size image's maps and `target` the target extractor's, if the generator is taught."""
        rois, targets = self._sample(rpn_results_list, batch_data_samples)
        large, small = self._large_and_small(rois)
        features = self._pool(x, rois)
        detection = take(features, small), x, rois[small]
        resolved, losses = self._supervise(detection, rois, half, target) if target else (self._generate(detection), {})
        if self.small_bbox_head is None:
            joined = torch.cat([take(features, large), resolved])
            return losses | self._predictor_losses(joined, rois, targets, torch.cat([large, small]), small=False)
        if _trains(self.bbox_head) or x[0].requires_grad:
            losses |= self._predictor_losses(take(features, large), rois, targets, large, small=False)
        return losses | self._predictor_losses(resolved, rois, targets, small, small=True)

    def _supervise(
        self, detection: tuple[Tensor, Maps, Tensor], rois: Tensor, half: Maps, target: Maps
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """S¹ for the `detection` view, and the losses on S½. Only RoIs that some loss reads are pooled."""
        area = roi_area(rois)
        content = real = fake = torch.zeros_like(area, dtype=torch.bool)
        if self.loss_content is not None:
            content = self.loss_content.eligible(area)
        if self.loss_adversarial is not None:
            real, fake = self.loss_adversarial.real(area), self.loss_adversarial.fake(area)
        in_s, in_t = content | fake, content | real
        halved = halve_rois(rois[in_s])
        resolved = self._generate(detection, (self._pool(half, halved), half, halved))
        s_full, s_half = resolved.split([len(detection[0]), len(halved)])
        t_full = self.pool_target(target, rois[in_t])
        losses = {}
        if self.loss_content is not None:
            losses["loss_content"] = self.loss_content(_rows(s_half, content[in_s]), _rows(t_full, content[in_t]))
        if self.loss_adversarial is not None:
            losses |= self.loss_adversarial(self.discriminator, _rows(s_half, fake[in_s]), _rows(t_full, real[in_t]))
        return s_full, losses

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Weights with no small predictor, such as a base detector's, give it a copy of the large one."""
        if self.small_bbox_head is not None and not any(key.startswith(f"{prefix}small_") for key in state):
            for key in [key for key in state if key.startswith((f"{prefix}shared_head.", f"{prefix}bbox_head."))]:
                state[f"{prefix}small_{key.removeprefix(prefix)}"] = state[key]
        super()._load_from_state_dict(state, prefix, *args)


def _rows(features: Tensor, chosen: Tensor) -> Tensor:
    return take(features, where(chosen))
