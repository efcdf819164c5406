# The paper's mask, with standardised channels.
_base_ = "fast_taught.py"

model = dict(losses=[dict(type="FeatureImitationLoss", balance=0.3)])
