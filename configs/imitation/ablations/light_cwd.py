# Channel-wise distillation, at about the size of FeatureImitationLoss.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="CWDLoss", loss_weight=40.0)])
