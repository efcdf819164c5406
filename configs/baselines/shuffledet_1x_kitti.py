# Wang et al.'s lightweight detector on KITTI: 32 images a step for 345 epochs, which is their 40,000 steps.
_base_ = [
    "../_base_/models/shuffledet.py",
    "../_base_/datasets/kitti.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]

train_cfg = dict(max_epochs=345, val_interval=50)
optim_wrapper = dict(optimizer=dict(lr=0.02), clip_grad=dict(max_norm=1))
auto_scale_lr = dict(base_batch_size=32)
