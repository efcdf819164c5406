# With the generator taught by Noh et al.'s target and content loss.
_base_ = "../sr_fast_r18.py"

model = dict(
    target_neck=dict(type="SRTargetNeck", form="stem"),
    roi_head=dict(loss_content=dict(type="SRContentLoss", lower=16**2, upper=32**2)),
)
