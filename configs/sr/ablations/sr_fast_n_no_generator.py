# Size n without feature super-resolution.
_base_ = "../sr_fast_n.py"

model = dict(sub_layer=None, roi_head=dict(generator=None))
