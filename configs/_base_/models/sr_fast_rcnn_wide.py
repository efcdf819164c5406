# sr-fast on ResNet-18, with a wider pyramid and finer RoIs.
_base_ = "sr_fast_rcnn.py"

model = dict(
    backbone=dict(name="resnet18.tv_in1k"),
    neck=dict(in_channels=[128, 256], out_channels=64),
    rpn_head=dict(in_channels=64),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=64, roi_layer=dict(output_size=7)),
        bbox_head=dict(in_channels=64, roi_feat_size=7),
    ),
)
