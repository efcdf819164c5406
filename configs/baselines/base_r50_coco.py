# Faster R-CNN with ResNet-50 on COCO.
_base_ = [
    "../_base_/models/faster_rcnn_r50_c4.py",
    "../_base_/datasets/coco.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]
