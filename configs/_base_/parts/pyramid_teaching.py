# How a student on generated scenes learns from the pyramid teacher, with the default loss.
teaching = dict(
    type="ImitationDetector",
    teacher=dict(run="work_dirs/pyramid_teacher"),
    losses=[dict(type="FeatureImitationLoss")],
)
