# The stride-16 detector on an input of twice the size. The anchors double with it.
_base_ = "base_r18_new_layers.py"

model = dict(rpn_head=dict(anchor_generator=dict(base_sizes=[32])))
train_dataloader = _base_.train_dataloader
train_dataloader["dataset"]["pipeline"][2]["scale_factor"] = 2.0
val_dataloader = _base_.val_dataloader
val_dataloader["dataset"]["pipeline"][1]["scale_factor"] = 2.0
test_dataloader = val_dataloader
