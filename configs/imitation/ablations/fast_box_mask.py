# The cells of the ground-truth boxes are imitated.
_base_ = "fast_taught.py"

model = dict(losses=[dict(type="FeatureImitationLoss", mask="box", balance=0.3)])
