# RTMDet at an eighth of its width, which is too narrow to learn the classes on this schedule.
_base_ = "pyramid_rtmdet_alone.py"

model = dict(
    backbone=dict(widen_factor=0.125),
    neck=dict(in_channels=[32, 64, 128], out_channels=32),
    bbox_head=dict(in_channels=32, feat_channels=32),
)
