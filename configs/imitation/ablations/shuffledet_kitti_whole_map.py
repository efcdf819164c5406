# Every cell is imitated.
_base_ = "../shuffledet_1x_to_025x_kitti.py"

model = dict(losses=[dict(type="FeatureImitationLoss", mask="whole", normalize=False, loss_weight=0.5)])
