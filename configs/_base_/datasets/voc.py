# PASCAL VOC 2007 as it is distributed: trainval for training and test for scoring.
_base_ = "folder.py"

data_root = "data/VOCdevkit/VOC2007"


resize = dict(type="Resize", scale=(1000, 600), keep_ratio=True)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", with_bbox=True),
    resize,
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
test_pipeline = [dict(type="LoadImageFromFile"), resize, dict(type="PackDetInputs")]
train_dataloader = dict(num_workers=2, persistent_workers=True, dataset=dict(split="trainval", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(split="test", pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(protocol="voc")
test_evaluator = val_evaluator
