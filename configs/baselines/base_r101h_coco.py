# Faster R-CNN with a half-width ResNet-101 on COCO.
_base_ = [
    "../_base_/models/faster_rcnn_r101h_c4.py",
    "../_base_/datasets/coco.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]
