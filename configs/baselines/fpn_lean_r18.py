# The lean FPN, from which sr-fast starts.
_base_ = [
    "../_base_/models/faster_rcnn_r18_lean.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]
