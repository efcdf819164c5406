# Without feature super-resolution.
_base_ = "../sr_fast_r18.py"

model = dict(roi_head=dict(generator=None))
