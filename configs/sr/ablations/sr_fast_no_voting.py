# The trained model, scored without box voting and without the proposals' scores.
_base_ = "../sr_fast_r18.py"

stages = dict(base=dict(), plain=dict(score_only=True, model=dict(roi_head=dict(proposal_weight=0.0, vote_iou=None))))
