# Size n, taught as new_config teaches it. sr_fast_n.py is the same student alone.
_base_ = "../sr_fast_n_taught.py"

model = dict(teacher=dict(run="work_dirs/fast_teacher", scale=1.5), losses=[dict(type="RoIDistillationLoss")])
