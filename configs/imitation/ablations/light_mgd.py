# Masked generative distillation, at about the size of the parent's loss on 192 px crops.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="MGDLoss", loss_weight=5e-4)])
