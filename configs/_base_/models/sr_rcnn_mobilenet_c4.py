# Noh et al.'s model on MobileNet v1, with Table 5's thresholds for VOC and COCO.
_base_ = "faster_rcnn_mobilenet_c4.py"

model = dict(
    type="SRFasterRCNN",
    sub_layer="conv4.dw",
    target_neck=dict(type="SRTargetNeck", form="stem"),
    roi_head=dict(
        type="SRRoIHead",
        small_area=96**2,
        generator=dict(type="SRGenerator", hidden=256, blocks=3),
        discriminator=dict(type="SRDiscriminator", hidden=1024),
        loss_content=dict(type="SRContentLoss", lower=16**2, upper=128**2),
        loss_adversarial=dict(type="SRAdversarialLoss", threshold=96**2),
    ),
)
