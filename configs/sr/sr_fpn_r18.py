# Noh et al.'s method on the stock FPN detector.
_base_ = ["../baselines/fpn_r18.py", "../_base_/schedules/attach_sr.py"]
