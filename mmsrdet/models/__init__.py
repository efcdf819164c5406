"""Importing this package registers every model part in mmdet's registries."""

from .backbones.mobilenet import MobileNetV1, MobileNetV1Head
from .detectors.sr_faster_rcnn import SRFasterRCNN
from .losses.sr_losses import SRAdversarialLoss, SRContentLoss
from .necks.sr_target import SRTargetNeck
from .roi_heads.discriminator import SRDiscriminator
from .roi_heads.generators import BottleneckGenerator, PerceptualGANGenerator, SRGenerator
from .roi_heads.sr_roi_head import SRRoIHead
from .task_modules.assigners import RegionAwareAssigner

__all__ = [
    "BottleneckGenerator",
    "MobileNetV1",
    "MobileNetV1Head",
    "PerceptualGANGenerator",
    "RegionAwareAssigner",
    "SRAdversarialLoss",
    "SRContentLoss",
    "SRDiscriminator",
    "SRFasterRCNN",
    "SRGenerator",
    "SRRoIHead",
    "SRTargetNeck",
]
