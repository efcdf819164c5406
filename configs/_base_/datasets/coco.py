# COCO 2017 as it is distributed: annotations/, train2017/ and val2017/. Scoring keeps the official cap.
_base_ = "folder.py"

data_root = "data/coco"


resize = dict(type="Resize", scale=(1000, 600), keep_ratio=True)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", with_bbox=True),
    resize,
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
test_pipeline = [dict(type="LoadImageFromFile"), resize, dict(type="PackDetInputs")]
train_dataloader = dict(num_workers=2, persistent_workers=True, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(protocol="coco", max_detections=100)
test_evaluator = val_evaluator
