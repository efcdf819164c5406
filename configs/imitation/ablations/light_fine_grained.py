# The paper's mask alone.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="FeatureImitationLoss", loss_weight=20.0)])
