# Size n, on the same quarter. sr_fast_n.py has all the labels.
_base_ = "../../sr/sr_fast_n.py"

train_dataloader = dict(dataset=dict(holdout=0.75))
