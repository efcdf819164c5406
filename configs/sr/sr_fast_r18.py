# sr-fast on ResNet-18.
_base_ = [
    "../_base_/models/sr_fast_rcnn_r18.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]
