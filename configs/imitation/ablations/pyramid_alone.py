# The same detector at a quarter of the width, from scratch.
_base_ = "pyramid_teacher.py"

model = dict(
    backbone=dict(base_channels=16, frozen_stages=-1, norm_eval=False, init_cfg=None),
    neck=dict(in_channels=[16, 32, 64, 128], out_channels=32),
    rpn_head=dict(in_channels=32, feat_channels=32),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=32), bbox_head=dict(in_channels=32)),
)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
