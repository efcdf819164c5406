# The whole map is imitated, with as large a gradient as the student's own losses have.
_base_ = "fast_taught.py"

model = dict(losses=[dict(type="FeatureImitationLoss", mask="whole", balance=1.0)])
