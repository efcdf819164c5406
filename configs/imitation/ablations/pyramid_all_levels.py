# A box's best IoU is taken over all levels, so it marks only the levels that suit its size.
_base_ = "pyramid_balanced.py"

model = dict(losses=[dict(type="FeatureImitationLoss", per_level=False, loss_weight=2.0)])
