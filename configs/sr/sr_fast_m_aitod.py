# sr-fast on AI-TOD, trained on trainval and scored on test, at twice the images' size. It has not been trained.
_base_ = "../_base_/sr_fast_aerial.py"

data_root = "data/aitod"
model = dict(test_cfg=dict(rpn=dict(nms_pre=9000, max_per_img=3000), rcnn=dict(max_per_img=1500)))
val_evaluator = dict(protocol="aitod")
test_evaluator = val_evaluator

train_dataloader, val_dataloader = _base_.train_dataloader, _base_.val_dataloader
train_dataloader["dataset"]["split"], val_dataloader["dataset"]["split"] = "trainval", "test"
for loader in (train_dataloader, val_dataloader):
    loader["dataset"]["pipeline"][1]["scale_factor"] = 2.0
del loader
test_dataloader = val_dataloader
