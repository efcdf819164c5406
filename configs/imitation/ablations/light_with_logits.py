# The whole map and the teacher's scores, which needs a teacher with the student's head.
_base_ = "../light_imitation.py"

model = dict(
    losses=[
        dict(type="FeatureImitationLoss", mask="whole", loss_weight=20.0),
        dict(type="LogitDistillationLoss", loss_weight=2.0),
    ]
)
