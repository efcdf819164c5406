# Pearson distillation, at the weight that gives it the size of the parent's loss.
_base_ = "../light_imitation.py"

model = dict(losses=[dict(type="PKDLoss", loss_weight=40.0)])
