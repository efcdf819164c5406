# KITTI's object benchmark: training/image_2 and training/label_2, with the usual 3712 / 3769 split in
# ImageSets/train.txt and val.txt.
_base_ = "folder.py"

data_root = "data/kitti"


resize = dict(type="Resize", scale=(1248, 384), keep_ratio=True)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", with_bbox=True),
    resize,
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
test_pipeline = [dict(type="LoadImageFromFile"), resize, dict(type="PackDetInputs")]
train_dataloader = dict(batch_size=32, num_workers=2, persistent_workers=True, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(protocol="kitti")
test_evaluator = val_evaluator
