# The stock peer: Faster R-CNN with ResNet-18 and an FPN.
_base_ = [
    "../_base_/models/faster_rcnn_r18_fpn.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]
