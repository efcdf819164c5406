# The paper's mask, loss and adapter.
_base_ = "fast_taught.py"

model = dict(
    adapter=dict(kernel_size=3, relu=True),
    losses=[dict(type="FeatureImitationLoss", normalize=False, balance=0.3)],
)
