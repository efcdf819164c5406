# Class scores are distilled in place of features.
_base_ = "../shuffledet_1x_to_025x_kitti.py"

model = dict(losses=[dict(type="LogitDistillationLoss")])
