# Faster R-CNN with ResNet-101 on TT100K.
_base_ = [
    "../_base_/models/faster_rcnn_r101_c4.py",
    "../_base_/parts/tt100k_heads.py",
    "../_base_/datasets/tt100k.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]

model = _base_.pop("tt100k_heads")
