# What the aerial benchmarks share: mosaics from cells of the images, loading in workers, and official splits whole.
_base_ = "mosaics.py"

train_dataloader = dict(batch_size=8, num_workers=2, sampler=dict(length=40_000), dataset=dict(cell=1024))
train_dataloader["dataset"]["pipeline"] = _base_.train_dataloader.dataset.pipeline
train_dataloader["dataset"]["pipeline"][1]["size"] = 512
val_dataloader = dict(dataset=dict(keep_copies=True))
test_dataloader = val_dataloader
