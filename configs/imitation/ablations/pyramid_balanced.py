# The default loss, which is balanced against the student's own.
_base_ = "pyramid_all_levels.py"

model = dict(losses=[dict(type="FeatureImitationLoss")])
