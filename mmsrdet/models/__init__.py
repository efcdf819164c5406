"""Importing this package registers every model part in mmdet's registries."""

from .backbones.mobilenet import MobileNetV1, MobileNetV1Head
from .backbones.shufflenet import ShuffleDetBackbone
from .backbones.vgg import VGGBackbone, VGGHead
from .dense_heads.shuffledet_head import ShuffleDetHead
from .dense_heads.sparse_rpn_head import SparseRPNHead
from .detectors.imitation_detector import ImitationDetector
from .detectors.sr_faster_rcnn import SRFasterRCNN
from .losses.imitation_loss import FeatureImitationLoss
from .losses.logit_loss import LogitDistillationLoss
from .losses.map_losses import CWDLoss, MGDLoss, PKDLoss
from .losses.sr_losses import SRAdversarialLoss, SRContentLoss
from .necks.sr_target import SRTargetNeck
from .roi_heads.discriminator import SRDiscriminator
from .roi_heads.generators import BottleneckGenerator, PerceptualGANGenerator, SRGenerator
from .roi_heads.narrow_res5 import NarrowRes5
from .roi_heads.quality_head import QualityBBoxHead
from .roi_heads.sr_roi_head import SRRoIHead
from .roi_heads.voting_roi_head import VotingRoIHead
from .task_modules.assigners import NearestAnchorAssigner, RegionAwareAssigner
from .task_modules.samplers import JitterSampler

__all__ = [
    "BottleneckGenerator",
    "CWDLoss",
    "FeatureImitationLoss",
    "ImitationDetector",
    "JitterSampler",
    "LogitDistillationLoss",
    "MGDLoss",
    "MobileNetV1",
    "MobileNetV1Head",
    "NarrowRes5",
    "NearestAnchorAssigner",
    "PKDLoss",
    "PerceptualGANGenerator",
    "QualityBBoxHead",
    "RegionAwareAssigner",
    "SRAdversarialLoss",
    "SRContentLoss",
    "SRDiscriminator",
    "SRFasterRCNN",
    "SRGenerator",
    "SRRoIHead",
    "SRTargetNeck",
    "ShuffleDetBackbone",
    "ShuffleDetHead",
    "SparseRPNHead",
    "VGGBackbone",
    "VGGHead",
    "VotingRoIHead",
]
