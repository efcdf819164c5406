# With images zoomed at random, mostly out, so that large objects teach small ones.
_base_ = "../sr_fast_r18.py"

train_dataloader = _base_.train_dataloader
train_dataloader["dataset"]["pipeline"].insert(3, dict(type="RandomZoom", low=0.5, high=1.2))
