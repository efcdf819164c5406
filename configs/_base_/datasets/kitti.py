# KITTI's object benchmark: training/image_2 and training/label_2, with the usual 3712 / 3769 split in
# ImageSets/train.txt and val.txt.
_base_ = "benchmark.py"

data_root = "data/kitti"
resize = dict(type="Resize", scale=(1248, 384), keep_ratio=True)
train_pipeline = [resize if step.type == "Resize" else step for step in _base_.train_pipeline]
test_pipeline = [resize if step.type == "Resize" else step for step in _base_.test_pipeline]

train_dataloader = dict(batch_size=32, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(protocol="kitti")
test_evaluator = val_evaluator
