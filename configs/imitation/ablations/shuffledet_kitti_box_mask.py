# The cells of the ground-truth boxes are imitated.
_base_ = "../shuffledet_1x_to_025x_kitti.py"

model = dict(losses=[dict(type="FeatureImitationLoss", mask="box", normalize=False, loss_weight=0.5)])
