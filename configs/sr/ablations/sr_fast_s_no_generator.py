# Size s without feature super-resolution.
_base_ = "../sr_fast_s.py"

model = dict(roi_head=dict(generator=None))
