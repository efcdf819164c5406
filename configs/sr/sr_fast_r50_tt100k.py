# sr-fast with ResNet-50 on TT100K.
_base_ = [
    "../_base_/models/sr_fast_rcnn_r50.py",
    "../_base_/datasets/tt100k.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=45)))
train_cfg = dict(max_epochs=12, val_interval=4)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
