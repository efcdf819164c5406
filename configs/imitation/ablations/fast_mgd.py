# Masked generative distillation.
_base_ = "fast_taught.py"

model = dict(losses=[dict(type="MGDLoss", balance=0.3)])
