# Every cell is imitated.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="FeatureImitationLoss", mask="whole")])
