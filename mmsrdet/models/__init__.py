"""Importing this package registers every model part in mmdet's registries."""

from .assigners import NearestAnchorAssigner, RegionAwareAssigner
from .backbones.mobilenet import MobileNetV1, MobileNetV1Head
from .backbones.narrow_res5 import NarrowRes5
from .backbones.timm_features import TimmBackbone
from .backbones.vgg import VGGBackbone, VGGHead
from .fast.batch_sampler import BatchRoISampler
from .fast.cell_assigner import BestCellsAssigner
from .fast.neck import TopDownNeck
from .fast.proposal_head import ProposalHead
from .fast.quality_head import QualityBBoxHead
from .fast.samplers import JitterSampler
from .fast.sparse_rpn_head import SparseRPNHead
from .fast.voting_roi_head import VotingRoIHead
from .imitation.detector import ImitationDetector
from .imitation.imitation_loss import FeatureImitationLoss
from .imitation.logit_loss import LogitDistillationLoss
from .imitation.map_losses import CWDLoss, MGDLoss, PKDLoss
from .imitation.roi_loss import RoIDistillationLoss
from .imitation.shuffledet_backbone import ShuffleDetBackbone
from .imitation.shuffledet_head import ShuffleDetHead
from .sr.detector import SRFasterRCNN
from .sr.discriminator import SRDiscriminator
from .sr.generators import BottleneckGenerator, PerceptualGANGenerator, SRGenerator
from .sr.losses import SRAdversarialLoss, SRContentLoss
from .sr.roi_head import SRRoIHead
from .sr.target import SRTargetNeck

__all__ = [
    "BatchRoISampler",
    "BestCellsAssigner",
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
    "ProposalHead",
    "QualityBBoxHead",
    "RegionAwareAssigner",
    "RoIDistillationLoss",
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
    "TimmBackbone",
    "TopDownNeck",
    "VGGBackbone",
    "VGGHead",
    "VotingRoIHead",
]
