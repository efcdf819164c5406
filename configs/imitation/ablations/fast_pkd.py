# Pearson distillation.
_base_ = "fast_taught.py"

model = dict(losses=[dict(type="PKDLoss", balance=0.3)])
