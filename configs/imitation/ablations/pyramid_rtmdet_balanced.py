# RTMDet, taught with the default loss.
_base_ = "pyramid_rtmdet_alone.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/pyramid_teacher"),
    losses=[dict(type="FeatureImitationLoss")],
)
