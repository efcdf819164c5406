# How sr-fast learns from any teacher. `scale` is the teacher's input scale over the student's.
# Where the teacher allows it, new_config puts RoIDistillationLoss in this loss's place.
teaching = dict(
    type="ImitationDetector",
    teacher=dict(run="work_dirs/sr_fast_m", scale=1.0, resample=True),
    adapter=dict(kernel_size=1),
    cache_mb=0,  # no mosaic is seen twice
    losses=[dict(type="FeatureImitationLoss", mask="whole", balance=0.3)],
)
