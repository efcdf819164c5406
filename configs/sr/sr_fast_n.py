# The fastest size of sr-fast, on MobileNetV4. new_config also fits the input scale and the length to the data.
_base_ = [
    "../_base_/models/sr_fast_rcnn.py",
    "../_base_/datasets/mosaics.py",
    "../_base_/schedules/muon.py",
    "../_base_/runtime.py",
]

default_hooks = dict(ending=dict(type="PlainEndingHook"))
