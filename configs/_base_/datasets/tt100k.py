# TT100K as it is distributed: annotations.json (2016) or annotations_all.json (2021) beside train/ and test/. The
# 2021 release has 42 of the 45 classes. A mirrored sign is another sign, so there are no flips.
_base_ = "benchmark.py"

data_root = "data/tt100k"
resize = dict(type="Resize", scale=(1600, 1600), keep_ratio=True)
train_pipeline = [
    resize if step.type == "Resize" else step for step in _base_.train_pipeline if step.type != "RandomFlip"
]
test_pipeline = [resize if step.type == "Resize" else step for step in _base_.test_pipeline]

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(split="test", pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(protocol="tt100k", score_thr=0.5)
test_evaluator = val_evaluator
