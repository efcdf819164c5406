import torch

from mmsrdet.benchmarks import probe
from mmsrdet.benchmarks.probe import feature_rows, proposal_rows
from mmsrdet.evaluation.boxes import Truth


def test_three_rois_of_each_object_of_16_to_64_px_are_pooled(base_run):
    examples = probe._collect(probe._open(base_run), base_run, "val", None)
    truth = Truth.of(base_run.labels("val"))
    eligible = truth[(truth.area > 16**2) & (truth.area <= 64**2)]
    assert sorted(examples.labels.tolist()) == sorted(3 * eligible.label.tolist()) != []
    shapes = {kind: features.shape for kind, features in examples.features.items()}
    assert shapes == dict.fromkeys(
        ["F½", "T¹, exact", "T¹, stem", "T¹, maxpool", "T¹, naive"], (3 * len(eligible), 32, 7, 7)
    )


def test_a_feature_that_holds_the_class_is_told_from_one_that_does_not(base_run, monkeypatch):
    labels, boxes = torch.arange(400) % 2, torch.tensor([[0.0, 0, 20, 20]]).repeat(400, 1)
    features = {"F½": torch.tensor([1.0, 0]).repeat(400, 1), "telling": torch.eye(2)[labels]}
    monkeypatch.setattr(probe, "_collect", lambda *_: probe._Examples(features, boxes, boxes, labels))
    # Half of the rows are √2 apart, and all have a norm of 1.
    assert [row[:3] for row in feature_rows(base_run, None)[1:]] == [
        ["F½", "0.00", "50.0"],
        ["telling", "1.00", "100.0"],
    ]


def test_the_share_of_objects_that_is_proposed(base_run, monkeypatch):
    def only_the_smallest(self, maps, samples, **options):
        truth = samples[0].gt_instances
        return [truth[(truth.bboxes[:, 2:] - truth.bboxes[:, :2]).prod(1) < 16**2]]

    monkeypatch.setattr("mmdet.models.RPNHead.predict", only_the_smallest)
    assert proposal_rows([base_run], None)[1][:3] == [base_run.path.name, "100.0", "0.0"]
