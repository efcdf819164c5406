# The generator's time is spent on a larger input instead.
_base_ = "sr_fast_n_no_generator.py"

_base_.train_dataloader.dataset.pipeline[1].scale_factor = 1.1
_base_.val_dataloader.dataset.pipeline[1].scale_factor = 1.1
_base_.test_dataloader.dataset.pipeline[1].scale_factor = 1.1
