# Masked generative distillation.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="MGDLoss")])
