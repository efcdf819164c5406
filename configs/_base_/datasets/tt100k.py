# TT100K as it is distributed: annotations.json (2016) or annotations_all.json (2021) beside train/ and test/. The
# 2021 release has 42 of the 45 classes. A mirrored sign is another sign, so there are no flips.
_base_ = "folder.py"

data_root = "data/tt100k"


resize = dict(type="Resize", scale=(1600, 1600), keep_ratio=True)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", with_bbox=True),
    resize,
    dict(type="PackDetInputs"),
]
test_pipeline = [dict(type="LoadImageFromFile"), resize, dict(type="PackDetInputs")]
train_dataloader = dict(num_workers=2, persistent_workers=True, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(split="test", pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(protocol="tt100k", score_thr=0.5)
test_evaluator = val_evaluator
