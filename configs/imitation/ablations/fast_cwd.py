# Channel-wise distillation.
_base_ = "fast_taught.py"

model = dict(losses=[dict(type="CWDLoss", balance=0.3)])
