# The plain stride-16 detector. It is also the first stage of sr/sr_r18.py.
_base_ = [
    "../_base_/models/faster_rcnn_r18_c4.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]
