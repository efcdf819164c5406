# A 48-channel FPN on three stages of ResNet-18.
_base_ = "faster_rcnn_r18_fpn.py"

model = dict(
    data_preprocessor=dict(pad_size_divisor=16),
    backbone=dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(0, 1, 2)),
    neck=dict(in_channels=[64, 128, 256], out_channels=48),
    rpn_head=dict(in_channels=48, feat_channels=48),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=48, featmap_strides=[4, 8, 16]), bbox_head=dict(in_channels=48)),
)
