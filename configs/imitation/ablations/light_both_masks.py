# The paper's mask and the whole map.
_base_ = "../light_imitation.py"

model = dict(
    losses=[
        dict(type="FeatureImitationLoss", loss_weight=7.0),
        dict(type="FeatureImitationLoss", mask="whole", loss_weight=20.0),
    ]
)
