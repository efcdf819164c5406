# The supplement's anchors, 3 scales × 3 ratios, in place of those in the authors' code.
_base_ = "../../baselines/shuffledet_025x_kitti.py"

model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            _delete_=True,
            type="AnchorGenerator",
            strides=[16],
            scales=[4, 8, 16],
            ratios=[0.5, 1.0, 2.0],
            center_offset=0.5,
        )
    )
)
