# The cells of the ground-truth boxes are imitated.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="FeatureImitationLoss", mask="box", loss_weight=20.0)])
