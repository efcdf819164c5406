# The same on three stages of ResNet-50, with a pyramid twice as wide.
_base_ = "sr_fast_rcnn_r18.py"

model = dict(
    backbone=dict(depth=50, init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")),
    neck=dict(in_channels=[256, 512, 1024], out_channels=96),
    rpn_head=dict(in_channels=96, feat_channels=96),
    roi_head=dict(
        generator=dict(hidden=64),
        bbox_roi_extractor=dict(out_channels=96),
        bbox_head=dict(in_channels=96, fc_out_channels=512),
    ),
)
