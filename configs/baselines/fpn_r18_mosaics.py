# The stock peer, trained on sr-fast's mosaics for as many steps.
_base_ = [
    "../_base_/models/faster_rcnn_r18_fpn.py",
    "../_base_/datasets/mosaics.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]

train_cfg = dict(max_epochs=10)
default_hooks = dict(ending=dict(type="PlainEndingHook"))
