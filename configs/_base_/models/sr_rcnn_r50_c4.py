# Noh et al.'s model on ResNet-50, with Table 5's thresholds for VOC and COCO. The sub layer is the conv1 block, which
# ends in the max pool.
_base_ = "faster_rcnn_r50_c4.py"

model = dict(
    type="SRFasterRCNN",
    sub_layer="maxpool",
    target_neck=dict(type="SRTargetNeck", form="stem"),
    roi_head=dict(
        type="SRRoIHead",
        small_area=96**2,
        generator=dict(type="SRGenerator", hidden=512, blocks=3),
        discriminator=dict(type="SRDiscriminator", hidden=1024),
        loss_content=dict(type="SRContentLoss", lower=16**2, upper=128**2),
        loss_adversarial=dict(type="SRAdversarialLoss", threshold=96**2),
    ),
)
