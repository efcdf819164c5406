"""The RoI head of Noh et al.: small RoIs are super-resolved and go to a predictor of their own.

A RoI is (image, x1, y1, x2, y2) in pixels of the full-size input. Pooled features are (RoIs, C, P, P). In the paper's
symbols, F is what is pooled from the pyramid, S what the generator makes of it, and T the target; ¹ marks the
full-size image and ½ the half-size one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.models.roi_heads import BBoxHead, StandardRoIHead
from mmdet.models.utils import unpack_gt_instances
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...errors import InputError
from ..detections import Features, SampledRoIs, ScoredBoxes, Settings
from ..pooling import take
from ..selection import as_rois, where
from ..stock_heads import detect_from_box_head, why_no_roi_detect
from .target import halve_rois, pool_target


class Supervision(NamedTuple):
    """What the content and adversarial losses are computed from."""

    half: Features  # of the half-size image
    target: Sequence[Tensor]  # the target extractor's pyramid of the full-size image


class _Pooled(NamedTuple):
    """Some RoIs of one view of the image, ready for the generator."""

    features: Tensor
    early: Tensor | None  # the whole early map
    rois: Tensor


class _Routed(NamedTuple):
    """What one predictor made of the RoIs at `places`."""

    places: Tensor
    features: Tensor  # F or S, as it read them
    scores: Tensor
    deltas: Tensor
    small: bool  # whether it is the small RoIs' own predictor


class Routing(NamedTuple):
    """What the predictors made of some RoIs."""

    rois: Tensor
    routed: Sequence[_Routed]

    def joined(self, *fields: str) -> list[Tensor]:
        """Each of "places", "features", "scores" or "deltas", for the RoIs that were predicted, in their order."""
        order = torch.cat([part.places for part in self.routed]).argsort()
        return [torch.cat([getattr(part, field) for part in self.routed])[order] for field in fields]


def roi_area(rois: Tensor) -> Tensor:
    return (rois[:, 3] - rois[:, 1]) * (rois[:, 4] - rois[:, 2])


def widen(rois: Tensor, margin: float) -> Tensor:
    """With each side moved out by this share of the RoI's width or height."""
    if not margin:
        return rois
    extra = (rois[:, 3:] - rois[:, 1:3]) * margin
    return torch.cat([rois[:, :1], rois[:, 1:3] - extra, rois[:, 3:] + extra], dim=1)


def box_targets(head: BBoxHead, chosen: SampledRoIs) -> tuple[Tensor, ...]:
    """What `head.get_targets` gives: labels, their weights, box targets and their weights."""
    positive = chosen.positive[:, None].expand_as(chosen.boxes)
    boxes = chosen.boxes if head.reg_decoded_bbox else head.bbox_coder.encode(chosen.rois[:, 1:], chosen.boxes)
    labels = chosen.labels.where(chosen.positive, head.num_classes)
    return labels, torch.ones_like(boxes[:, 0]), boxes.where(positive, 0), positive.to(boxes)


def _build(cfg: dict | None, **defaults: Any) -> Any:
    return None if cfg is None else MODELS.build(cfg, default_args=defaults)


def _as_features(maps: Features | Sequence[Tensor]) -> Features:
    """mmdet's own detectors pass a RoI head the bare pyramid."""
    return maps if isinstance(maps, Features) else Features(maps)


def _on_rois(module: nn.Module, *pooled: Tensor) -> Tensor:
    """`module(*pooled)`. An exported file gives it a spare RoI, as ONNX Runtime before 1.32 fails on none."""
    if not torch.jit.is_tracing():
        return module(*pooled)
    return module(*(torch.cat([one, one.new_zeros(1, *map(int, one.shape[1:]))]) for one in pooled))[:-1]


def _trains(module: nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


@MODELS.register_module()
class SRRoIHead(StandardRoIHead):
    """With no generator and one predictor, this is `StandardRoIHead`, weight for weight.

    Args:
        small_area: t_main. A RoI of at most this area is small.
        separate: give small RoIs their own predictor (`shared_head` and `bbox_head`).
        sub_stride: the stride of the early layer that the generator reads. `SRFasterRCNN` measures it.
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
        sub_stride: int | None = None,
        margin: float = 0.0,
        discriminator: dict | None = None,
        loss_content: dict | None = None,
        loss_adversarial: dict | None = None,
        **standard: Any,
    ) -> None:
        if not isinstance(bbox_head, dict) or standard.get("mask_head"):
            raise InputError("SRRoIHead has one bbox_head and no mask_head: Cascade and Mask R-CNN are not supported")
        if margin <= -0.5:
            raise InputError(f"SRRoIHead: margin is {margin}, which leaves nothing of a RoI")
        super().__init__(
            bbox_roi_extractor=bbox_roi_extractor, bbox_head=bbox_head, shared_head=shared_head, **standard
        )
        if (discriminator is None) != (loss_adversarial is None):
            raise InputError("SRRoIHead: give both discriminator and loss_adversarial, or neither")
        if generator is None and (loss_content or loss_adversarial):
            raise InputError("SRRoIHead: loss_content and loss_adversarial need a generator")
        if generator is not None and sub_stride is None:
            raise InputError("SRRoIHead: a generator needs model.type='SRFasterRCNN' with a sub_layer")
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
        self.discriminator = None
        if discriminator is not None:
            # The box head's size is that of what reaches it, which a shared head may have made smaller.
            layers = getattr(self.bbox_roi_extractor, "roi_layers", None)
            roi_size, _ = layers[0].output_size if layers else self.bbox_head.roi_feat_size
            self.discriminator = _build(discriminator, channels=channels, roi_size=roi_size)
        self.training_tap = nn.Identity()  # is given each step's `Routing`, for a distillation loss to see
        self.loss_content = _build(loss_content)
        self.loss_adversarial = _build(loss_adversarial)

    def init_assigner_sampler(self) -> None:
        """A sampler that has `sample_batch` assigns by itself."""
        sampler = self.train_cfg.sampler if self.train_cfg else None
        if not (sampler and hasattr(TASK_UTILS.get(sampler["type"]), "sample_batch")):
            return super().init_assigner_sampler()
        if self.train_cfg.get("assigner"):
            raise InputError(
                f"{sampler['type']} assigns by itself: remove train_cfg.rcnn.assigner, and set the sampler's min_iou"
            )
        self.bbox_assigner, self.bbox_sampler = None, TASK_UTILS.build(sampler)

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

    def pool(self, features: Features, rois: Tensor) -> Tensor:
        """F for these RoIs."""
        extractor = self.bbox_roi_extractor
        return extractor(features.pyramid[: extractor.num_inputs], widen(rois, self.margin))

    def resolve(self, features: Features, rois: Tensor) -> Tensor:
        """S for these RoIs, whatever their size."""
        return self._generate(_Pooled(self.pool(features, rois), features.early, rois))

    def _generate(self, *views: _Pooled) -> Tensor:
        """S for the RoIs of all the views, joined, from one call of the generator."""
        features = torch.cat([view.features for view in views])
        # With no RoIs, training still runs the generator so that every rank has its gradients.
        if self.generator is None or not (self.training or torch.jit.is_tracing() or len(features)):
            return features
        assert self.sub_extractor is not None
        early = [
            self.sub_extractor([self.generator.encode_sub(view.early)], widen(view.rois, self.margin)) for view in views
        ]
        return _on_rois(self.generator, features, torch.cat(early))

    def _route(
        self, features: Features, rois: Tensor, supervision: Supervision | None = None, *, skip_large: bool = False
    ) -> tuple[list[_Routed], dict[str, Tensor]]:
        """Sends large RoIs to their predictor as F¹ and small ones as S¹. Also returns the losses of `supervision`."""
        is_small = roi_area(rois) <= self.small_area
        large, small = where(~is_small), where(is_small)
        pooled = self.pool(features, rois)
        to_resolve = _Pooled(take(pooled, small), features.early, rois[small])
        losses: dict[str, Tensor] = {}
        if supervision is None:
            resolved = self._generate(to_resolve)
        else:
            resolved, losses = self._supervise(to_resolve, rois, supervision)
        if self.small_bbox_head is None:
            joined = torch.cat([take(pooled, large), resolved])
            return [self._predict(joined, torch.cat([large, small]), small=False)], losses
        routed = [] if skip_large else [self._predict(take(pooled, large), large, small=False)]
        return [*routed, self._predict(resolved, small, small=True)], losses

    def _predict(self, pooled: Tensor, places: Tensor, *, small: bool) -> _Routed:
        *shared, head = self.predictor(small=small)
        scores, deltas = head(_on_rois(shared[0], pooled) if shared else pooled)
        return _Routed(places, pooled, scores, deltas, small)

    def route(self, features: Features, rois: Tensor) -> Routing:
        return Routing(rois, self._route(features, rois)[0])

    def _bbox_forward(self, x: Features | Sequence[Tensor], rois: Tensor) -> dict[str, Tensor]:
        """The box head's outputs, `cls_score` and `bbox_pred`, in the order of the RoIs."""
        scores, deltas = self.route(_as_features(x), rois).joined("scores", "deltas")
        return {"cls_score": scores, "bbox_pred": deltas}

    def detect(self, features: Features, proposals: ScoredBoxes, shape: Tensor, cfg: Settings) -> ScoredBoxes:
        """One image's detections, best first."""
        outputs = self._bbox_forward(features, as_rois(proposals.boxes))
        return detect_from_box_head(self.bbox_head, outputs, proposals, shape, cfg)

    def why_no_detect(self) -> str | None:
        return why_no_roi_detect(self)

    def predict(
        self,
        x: Features | Sequence[Tensor],
        rpn_results_list: InstanceList,
        batch_data_samples: SampleList,
        rescale: bool = False,
    ) -> InstanceList:
        """Through a subclass's `detect`, or else by mmdet's code, which serves any box head."""
        if type(self).detect is SRRoIHead.detect:
            return super().predict(x, rpn_results_list, batch_data_samples, rescale)
        results = []
        for image, (proposals, sample) in enumerate(zip(rpn_results_list, batch_data_samples, strict=True)):
            features, shape = _as_features(x).of_image(image), torch.tensor(sample.img_shape[:2])
            found = self.detect(features, ScoredBoxes.from_instances(proposals), shape, self.test_cfg)
            results.append(found.as_instances(sample.scale_factor if rescale else None))
        return results

    def _sample(
        self, features: Features, proposals: InstanceList, samples: SampleList
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The RoIs to train on, and the box head's four targets for them."""
        truths, ignored_regions, _ = unpack_gt_instances(samples)
        if self.bbox_assigner is None:
            chosen = self.bbox_sampler.sample_batch(proposals, truths, ignored_regions)
            return chosen.rois, box_targets(self.bbox_head, chosen)
        sampled = []
        for image, (found, truth, ignored) in enumerate(zip(proposals, truths, ignored_regions, strict=True)):
            priors = InstanceData(priors=found.bboxes)
            assigned = self.bbox_assigner.assign(priors, truth, ignored)
            sampled.append(self.bbox_sampler.sample(assigned, priors, truth, feats=features.of_image(image)))
        return bbox2roi([result.priors for result in sampled]), self.bbox_head.get_targets(sampled, self.train_cfg)

    def loss(
        self,
        x: Features | Sequence[Tensor],
        rpn_results_list: InstanceList,
        batch_data_samples: SampleList,
        supervision: Supervision | None = None,
    ) -> dict[str, Tensor]:
        """`loss_cls` and `loss_bbox`, the same with `loss_small_` for a small predictor, and those of `supervision`."""
        features = _as_features(x)
        rois, targets = self._sample(features, rpn_results_list, batch_data_samples)
        large_learns = _trains(self.bbox_head) or features.pyramid[0].requires_grad
        routed, losses = self._route(features, rois, supervision, skip_large=not large_learns)
        self.training_tap(Routing(rois, routed))
        for places, _, scores, deltas, small in routed:
            own = self.bbox_head.loss(scores, deltas, rois[places], *(target[places] for target in targets))
            prefix = "loss_small" if small else "loss"
            # With no RoIs mmdet leaves the key out; the empty sum keeps it, tied to the graph.
            if not len(places):
                own.setdefault("loss_cls", scores.sum())
            losses |= {name.replace("loss", prefix, 1): value for name, value in own.items() if "loss" in name}
        return losses

    def _supervise(self, small: _Pooled, rois: Tensor, supervision: Supervision) -> tuple[Tensor, dict[str, Tensor]]:
        """S¹ for the `small` RoIs, and the losses on S½. Only RoIs that some loss reads are pooled."""
        area = roi_area(rois)
        content = real = fake = torch.zeros_like(area, dtype=torch.bool)
        if self.loss_content is not None:
            content = self.loss_content.eligible(area)
        if self.loss_adversarial is not None:
            real, fake = self.loss_adversarial.real(area), self.loss_adversarial.fake(area)
        in_s, in_t = content | fake, content | real
        halved = halve_rois(rois[in_s])
        half = _Pooled(self.pool(supervision.half, halved), supervision.half.early, halved)
        s_full, s_half = self._generate(small, half).split([len(small.rois), len(halved)])
        t_full = pool_target(self.bbox_roi_extractor, supervision.target, widen(rois[in_t], self.margin))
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
