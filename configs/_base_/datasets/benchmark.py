# What the public benchmarks share: loading in workers, and images resized to fit 1000×600.
_base_ = "folder.py"

resize = dict(type="Resize", scale=(1000, 600), keep_ratio=True)
train_pipeline = [resize if step.type == "Resize" else step for step in _base_.train_dataloader.dataset.pipeline]
test_pipeline = [resize if step.type == "Resize" else step for step in _base_.val_dataloader.dataset.pipeline]

train_dataloader = dict(num_workers=2, persistent_workers=True, dataset=dict(pipeline=train_pipeline))
# An official split is scored whole, with any image that it shares with the training split.
val_dataloader = dict(dataset=dict(keep_copies=True, pipeline=test_pipeline))
test_dataloader = val_dataloader
