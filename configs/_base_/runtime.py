default_scope = "mmdet"
custom_imports = dict(imports=["mmsrdet"])
# For mmdet's own tools/train.py and test.py: fills in data_root and classes, and reads checkpoints safely.
runner_type = "GuestRunner"

# "auto" is bfloat16 on a CPU or a GPU that has instructions for it, and float32 elsewhere. --amp sets "mixed".
precision = "auto"
# Channels-last convolutions and a faster RoIAlign on the CPU.
accelerate = True
randomness = dict(seed=0)

# How often a run is validated, on as many images as take a small share of its time. The end is scored on all of them.
# A train_cfg.val_interval that is shorter than the run replaces this with validations of the whole set.
validations = 10
# curves.png and batch.jpg, in the run folder.
pictures = True

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2),
)
log_processor = dict(window_size=100)
env_cfg = dict(dist_cfg=dict(backend="nccl"))
visualizer = dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")
