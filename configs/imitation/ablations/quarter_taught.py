# Taught on that quarter alone.
_base_ = "fast_taught.py"

train_dataloader = dict(dataset=dict(holdout=0.75))
model = dict(teacher=dict(run="work_dirs/quarter_teacher"))
