# sr-fast on ResNet-50.
_base_ = [
    "../_base_/models/sr_fast_rcnn_r50.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]

optim_wrapper = dict(optimizer=dict(lr=1e-4))
