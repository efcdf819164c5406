# The same stages and the two predictors, with no super-resolution.
_base_ = "demo_no_supervision.py"

model = dict(roi_head=dict(generator=None))
