# At width 0.25.
_base_ = "shuffledet_1x_kitti.py"

model = dict(backbone=dict(width=0.25), bbox_head=dict(in_channels=192))
