# light.py, taught by any finished run: --cfg-options model.teacher.run=RUN
_base_ = "light.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/light_teacher_r18"),
    cache_mb=0,  # no random crop is seen twice
    # ShuffleDet gains most from the whole map and a high weight. ablations/ has the paper's mask.
    losses=[dict(type="FeatureImitationLoss", mask="whole", loss_weight=20.0)],
)
