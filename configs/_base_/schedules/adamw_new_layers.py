# The short schedule, with five times the rate for the layers that have no ImageNet weights.
_base_ = "adamw_cosine.py"

faster = dict(lr_mult=5)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(neck=faster, rpn_head=faster, roi_head=faster)))
