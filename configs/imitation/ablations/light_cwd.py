# Channel-wise distillation, at about the size of the parent's loss.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="CWDLoss", loss_weight=40.0)])
