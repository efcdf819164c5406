# The middle size of sr-fast, on MobileNetV3.
_base_ = "sr_fast_n.py"

model = dict(backbone=dict(name="mobilenetv3_large_100.ra_in1k"), neck=dict(in_channels=[40, 112]))
