import torch

from mmsrdet.benchmarks import probe
from mmsrdet.benchmarks.probe import feature_rows, proposal_rows


def test_the_exact_target_is_nearer_than_the_naive_one(base_run, monkeypatch):
    monkeypatch.setattr(probe, "_STEPS", 2)
    distances = {row[0]: float(row[1]) for row in feature_rows(base_run, None)[1:]}
    assert 0 == distances["F½"] < distances["T¹, exact"] < distances["T¹, naive"]


def test_a_feature_that_holds_the_class_is_told_from_one_that_does_not():
    torch.manual_seed(0)

    def examples():
        labels, boxes = torch.arange(400) % 2, torch.tensor([[0.0, 0, 20, 20]]).repeat(400, 1)
        features = dict(telling=torch.eye(2)[labels], blind=torch.tensor([1.0, 0]).repeat(400, 1))
        return probe._Examples(features, boxes, boxes, labels)

    accuracies = [probe._read_out(examples(), examples(), kind, 2)[0] for kind in ("telling", "blind")]
    assert accuracies == [1.0, 0.5]


def test_the_share_of_objects_that_is_proposed(base_run, monkeypatch):
    def only_the_smallest(self, maps, samples, **options):
        truth = samples[0].gt_instances
        return [truth[(truth.bboxes[:, 2:] - truth.bboxes[:, :2]).prod(1) < 16**2]]

    monkeypatch.setattr("mmdet.models.RPNHead.predict", only_the_smallest)
    assert proposal_rows([base_run], None)[1][:3] == [base_run.path.name, "100.0", "0.0"]
