# A box's best IoU is taken over all levels, so it marks only the levels that suit its size.
_base_ = "pyramid_alone.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/pyramid_teacher"),
    losses=[dict(type="FeatureImitationLoss", per_level=False, loss_weight=2.0)],
)
