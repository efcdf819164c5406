# The teacher, on a quarter of the training images.
_base_ = "fast_teacher.py"

train_dataloader = dict(dataset=dict(holdout=0.75))
