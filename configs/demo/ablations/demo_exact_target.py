# The target is the half-size image's own map, sampled twice as densely.
_base_ = "../demo_sr.py"

model = dict(target_neck=dict(form="exact"))
