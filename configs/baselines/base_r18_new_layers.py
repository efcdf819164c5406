# The stride-16 detector on the schedule of the pyramids, as their peer.
_base_ = [
    "../_base_/models/faster_rcnn_r18_c4.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]

model = dict(data_preprocessor=dict(pad_size_divisor=16))
