# ShuffleDet 1× teaches 0.25× on KITTI. The loss has the paper's form and the authors' weight.
_base_ = "../baselines/shuffledet_025x_kitti.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/shuffledet_1x_kitti"),
    adapter=dict(relu=True),
    losses=[dict(type="FeatureImitationLoss", normalize=False, loss_weight=0.5)],
)
