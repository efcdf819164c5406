# ResNet-101 teaches its half-width form on COCO. The loss has the paper's form and the authors' weight.
_base_ = "../baselines/base_r101h_coco.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/base_r101_coco"),
    adapter=dict(relu=True),
    losses=[dict(type="FeatureImitationLoss", normalize=False, loss_weight=0.01, start_step=400)],
)
