# RTMDet, taught with the default loss.
_base_ = ["pyramid_rtmdet_alone.py", "../../_base_/parts/pyramid_teaching.py"]

model = dict(_delete_=True, student=_base_.model, **_base_.pop("teaching"))
