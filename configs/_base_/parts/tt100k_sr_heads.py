# The same, with the thresholds that Noh et al.'s Table 5 gives for TT100K.
_base_ = "tt100k_heads.py"

tt100k_heads = dict(
    roi_head=dict(small_area=32**2, loss_content=dict(upper=32**2), loss_adversarial=dict(threshold=32**2)),
)
