# Feature super-resolution with ResNet-50 on COCO.
_base_ = [
    "../_base_/models/sr_rcnn_r50_c4.py",
    "../_base_/datasets/coco.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/schedules/sr_stages.py",
    "../_base_/runtime.py",
]
