# Faster R-CNN with ResNet-50 on TT100K.
_base_ = [
    "../_base_/models/faster_rcnn_r50_c4.py",
    "../_base_/datasets/tt100k.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[1, 2, 4, 8], ratios=[1.0])),
    roi_head=dict(bbox_head=dict(num_classes=45)),
)
