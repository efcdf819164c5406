# Wang et al.'s lightweight detector at width 1, with the anchors (w, h) of their code, which suit KITTI.
model = dict(
    type="SingleStageDetector",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(type="ShuffleDetBackbone", width=1.0),
    bbox_head=dict(
        type="ShuffleDetHead",
        num_classes=3,
        in_channels=768,
        anchor_generator=dict(
            type="YOLOAnchorGenerator",
            strides=[16],
            base_sizes=[
                [
                    (36, 37),
                    (366, 174),
                    (115, 59),
                    (162, 87),
                    (38, 90),
                    (258, 173),
                    (224, 108),
                    (78, 170),
                    (72, 43),
                ]
            ],
        ),
    ),
    test_cfg=dict(
        nms_pre=64, score_thr=0.005, nms=dict(type="nms", iou_threshold=0.4), max_per_img=64, min_bbox_size=0
    ),
)
