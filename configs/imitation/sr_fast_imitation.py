# Both papers: sr-fast imitates, under the fine-grained mask, a detector that sees the image at twice the size.
# The teacher may be any finished run, such as sr-fast itself: --cfg-options model.teacher.run=RUN
_base_ = "../sr/sr_fast_r18.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/sr_fast_r18", scale=2),
    losses=[dict(type="FeatureImitationLoss", loss_weight=1.0)],
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(adapters=dict(lr_mult=5))))
