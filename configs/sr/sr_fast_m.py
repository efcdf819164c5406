# The most accurate size of sr-fast, on ResNet-18.
_base_ = [
    "../_base_/models/sr_fast_rcnn_wide.py",
    "../_base_/datasets/mosaics.py",
    "../_base_/schedules/muon.py",
    "../_base_/runtime.py",
]

optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))

default_hooks = dict(ending=dict(type="PlainEndingHook"))
