# Size m of sr-fast, as the aerial benchmarks' configs share it.
_base_ = [
    "models/sr_fast_rcnn_wide.py",
    "datasets/aerial.py",
    "schedules/muon.py",
    "runtime.py",
]

default_hooks = dict(ending=dict(type="PlainEndingHook"))
