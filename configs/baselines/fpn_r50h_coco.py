# The same at half the backbone's width, which has no ImageNet weights.
_base_ = "fpn_r50_coco.py"

model = dict(
    backbone=dict(base_channels=32, frozen_stages=-1, norm_eval=False, init_cfg=None),
    neck=dict(in_channels=[128, 256, 512, 1024]),
)
