# ResNet-50 with FPN teaches its half-width form on COCO. The loss has the paper's form and the authors' weight.
_base_ = "../baselines/fpn_r50h_coco.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/fpn_r50_coco"),
    # No ReLU after the adapter: FPN's maps are signed.
    losses=[dict(type="FeatureImitationLoss", normalize=False, loss_weight=0.01, start_step=400)],
)
