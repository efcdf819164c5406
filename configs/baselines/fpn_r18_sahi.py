# The stock FPN detector, scored through the SAHI package: the whole image, and slices that are enlarged by half.
_base_ = "fpn_r18.py"

slices = dict(sahi=True, tile=256, size=384)
stages = dict(
    base=dict(),
    sliced=dict(
        score_only=True, val_cfg=dict(type="TiledValLoop", **slices), test_cfg=dict(type="TiledTestLoop", **slices)
    ),
)
