# The RoIs' scores, boxes and features, and the whole map.
_base_ = "fast_taught.py"

model = dict(
    losses=[
        dict(type="FeatureImitationLoss", mask="whole", balance=0.3),
        dict(type="RoIDistillationLoss", features=1.0),
    ]
)
