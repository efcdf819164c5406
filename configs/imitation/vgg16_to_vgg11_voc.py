# VGG16 teaches VGG11 on VOC. The loss has the paper's form and the authors' weight.
_base_ = "../baselines/base_vgg11_voc.py"

model = dict(
    _delete_=True,
    type="ImitationDetector",
    student=_base_.model,
    teacher=dict(run="work_dirs/base_vgg16_voc"),
    adapter=dict(relu=True),
    losses=[dict(type="FeatureImitationLoss", normalize=False, loss_weight=0.01, start_step=400)],
)
