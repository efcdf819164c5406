# The mask at ψ = 0.0.
_base_ = "../shuffledet_1x_to_025x_kitti.py"

model = dict(losses=[dict(type="FeatureImitationLoss", psi=0.0, normalize=False, loss_weight=0.5)])
