# The other three quarters are used without their labels.
_base_ = "quarter_taught.py"

unlabelled = dict(images=_base_.data_root)
