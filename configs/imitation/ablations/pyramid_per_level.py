# A box's best IoU is taken within each level, so it marks every level.
_base_ = "pyramid_all_levels.py"

model = dict(losses=[dict(type="FeatureImitationLoss", per_level=True, loss_weight=2.0)])
