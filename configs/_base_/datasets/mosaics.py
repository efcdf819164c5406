# The same data set, trained on as mosaics of crops, in epochs of a fixed length.
_base_ = "folder.py"

train_dataloader = dict(
    batch_size=3,
    sampler=dict(_delete_=True, type="FixedLengthSampler", length=1200),
    batch_sampler=None,
    dataset=dict(
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="CropMosaic", size=256, scale_factor=1.0),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ]
    ),
)
