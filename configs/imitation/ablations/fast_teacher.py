# The teacher of the fast_* configs: size m at 1.5 times the images' size, for 5,000 steps.
_base_ = "../../sr/sr_fast_m.py"

train_dataloader = dict(sampler=dict(length=1500))
_base_.train_dataloader.dataset.pipeline[1].scale_factor = 1.5
_base_.val_dataloader.dataset.pipeline[1].scale_factor = 1.5
_base_.test_dataloader.dataset.pipeline[1].scale_factor = 1.5
