import cv2
import numpy as np
import onnx
import pytest
from helpers import variant
from made_data import write
from onnx import TensorProto, helper, numpy_helper

from mmsrdet.benchmarks.onnx_size import onnx_size
from mmsrdet.benchmarks.peers import Peer
from mmsrdet.benchmarks.yolo_model import decode_raw, letterbox
from mmsrdet.errors import InputError
from mmsrdet.export.onnx_file import export_onnx
from mmsrdet.files import read_json, write_json
from mmsrdet.workflows.compare import Comparison, comparison_rows


def yolo_file(path, output, shape=(1, 3, 64, 64), **metadata):
    """A network that gives `output` whatever it sees, after one convolution of 4 filters of 3×3 at stride 2."""
    constants = dict(weight=np.zeros((4, 3, 3, 3)), given=output)
    nodes = [
        helper.make_node("Conv", ["images", "weight"], ["map"], strides=[2, 2], pads=[1] * 4),
        helper.make_node("ReduceSum", ["map"], ["zero"], keepdims=0),
        helper.make_node("Add", ["given", "zero"], ["output"]),
    ]
    graph = helper.make_graph(
        nodes,
        "peer",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def raw(*boxes):
    """(1, 4 + C, 20), from each box's centre, size and scores."""
    return np.pad(np.array(boxes, np.float32).T, [(0, 0), (0, 20 - len(boxes))])[None]


END_TO_END = [[[0, 0, 9, 9, 0.1, 0], [8, 20, 24, 70, 0.5, 1], [16, 24, 32, 40, 0.75, 0]]]
RAW = raw([24, 32, 16, 16, 0.75, 0], [25, 32, 16, 16, 0.7, 0], [16, 45, 16, 50, 0.1, 0.5])
ANY_SIZE = ("batch", 3, "height", "width")


@pytest.mark.parametrize("output", [END_TO_END, RAW], ids=["end to end", "raw"])
@pytest.mark.parametrize(
    ("shape", "boxes"),
    [
        ((1, 3, 64, 64), [[64, 32, 128, 96], [32, 16, 96, 128]]),  # a quarter of the size, under 16 rows of padding
        (ANY_SIZE, [[64, 96, 128, 128], [32, 80, 96, 128]]),  # no padding is needed
    ],
    ids=["fixed", "any size"],
)
def test_boxes_come_back_in_the_images_pixels(tmp_path, output, shape, boxes):
    model = Peer("a", onnx=yolo_file(tmp_path / "a.onnx", output, shape, imgsz=[64, 64])).model()
    (found,) = model([np.zeros((128, 256, 3), np.uint8)])
    assert (found.boxes.tolist(), found.scores.tolist(), found.labels.tolist()) == (boxes, [0.75, 0.5], [0, 1])


def test_the_network_is_given_rgb_from_0_to_1_on_grey(tmp_path):
    model = Peer("a", onnx=yolo_file(tmp_path / "a.onnx", END_TO_END, ANY_SIZE), size=96).model()
    (planes,) = model.feed(model.letterboxed(np.full((20, 48, 3), (255, 51, 0), np.uint8))).values()
    expected = np.full((1, 3, 64, 96), 114 / 255)
    expected[0, :, 12:52] = np.reshape([0, 0.2, 1], (3, 1, 1))
    np.testing.assert_allclose(planes, expected, atol=1e-6)
    assert letterbox(np.zeros((1, 999, 3), np.uint8), 64, 64, 32).pixels.shape == (32, 64, 3)


@pytest.mark.parametrize("seed", range(5))
def test_nms_agrees_with_torchvisions(seed):
    import torch
    from torchvision.ops import batched_nms, box_convert

    rng = np.random.default_rng(seed)
    columns = np.vstack([rng.uniform(20, 40, (4, 150)), rng.uniform(0, 0.6, (3, 150))]).astype(np.float32)
    labels, places = torch.tensor(columns[4:] > 0.3).nonzero().T
    boxes = box_convert(torch.tensor(columns[:4].T), "cxcywh", "xyxy")[places]
    kept = batched_nms(boxes, torch.tensor(columns[4:])[labels, places], labels, 0.7)
    found = decode_raw(columns, 0.3)
    assert found.labels.tolist() == labels[kept].tolist() and len(kept) < len(labels)
    np.testing.assert_allclose(found.boxes, boxes[kept], atol=1e-4)
    assert decode_raw(columns, 0.9).boxes.shape == (0, 4)


def test_parameters_and_flops_are_counted_at_the_size_that_is_run(tmp_path):
    model = Peer("a", onnx=yolo_file(tmp_path / "a.onnx", END_TO_END, ANY_SIZE), size=64).model()
    assert onnx_size(model, [np.zeros((50, 100, 3), np.uint8)]) == (4 * 27 + 18, 2 * (16 * 32 * 4) * 27)


@pytest.mark.parametrize(
    ("output", "options", "error"),
    [
        ([[[9, 9, 4, 4, 0.5, 0.9]] * 20], {}, "not a class's number"),  # YOLOv5 with one class
        ([[[9, 9, 4, 4, 0.5, 0.9, 0.1]] * 20], {}, r"output has the shape \(1, 20, 7\)"),
        ([[[0.1, 0.1, 0.4, 0.4, 0.5, 1]]], {}, "fractions of the image"),
        (raw([9, 9, 4, 4, -3.0]), {}, "scores are not from 0 to 1"),
        (RAW, dict(names={0: "a"}), "2 scores for each box, and has 1 classes"),
        (RAW, dict(task="pose"), "its task is 'pose'"),
        (RAW, dict(names="__import__('os')"), "names cannot be read"),
        (RAW, dict(shape=(4, 3, 64, 64)), "its input is"),
        (RAW, dict(shape=ANY_SIZE), "add size=PIXELS"),
    ],
)
def test_any_other_file_is_refused_with_the_cause(tmp_path, output, options, error):
    with pytest.raises(InputError, match=rf"a\.onnx: .*{error}"):
        Peer("a", onnx=yolo_file(tmp_path / "a.onnx", output, **options)).model()


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("a.json", "give a name"),
        ("a a.json a.json", "give each seed"),
        ("a b.json", "no such file"),
        ("a a.json size=64", "goes with an ONNX file"),
        ("a best.pt", "is not a .json file"),
    ],
)
def test_a_peer_that_is_given_wrongly(tmp_path, monkeypatch, words, error):
    monkeypatch.chdir(write(tmp_path / "a.json", "[]").parent)
    with pytest.raises(InputError, match=error):
        Peer.parse(words.split())


def test_results_are_scored_as_a_runs_are_with_seeds_and_intervals(run_that_finds, scenes, tmp_path):
    run = run_that_finds("ours", True)
    names = {image["id"]: image["file_name"] for image in read_json(scenes / "val.json")["images"]}
    by_name = [
        dict(image_id="x", file_name=names[row["image_id"]], category_id=row["category_id"], bbox=row["bbox"], score=1)
        for row in read_json(run.results)
    ]
    write_json(tmp_path / "0.json", by_name)
    peers = [Peer("peer_seed0", tmp_path / "0.json"), Peer("peer_seed1", write(tmp_path / "1.json", "[]"))]
    assert comparison_rows(Comparison([str(run.path)], peers, baseline="peer", columns=["AP"]))[1:] == [
        ["ours", "100.0", "+50.0 (+50.0, +50.0)"],
        ["peer", "50.0 ± 70.7", ""],
    ]

    write_json(tmp_path / "0.json", [dict(by_name[0], file_name="train_000001.jpg")])
    with pytest.raises(InputError, match=r"train_000001\.jpg.* is not in"):
        comparison_rows(Comparison([str(run.path)], peers))

    gone = variant(run, tmp_path / "gone", {"val_dataloader.dataset.data_root": str(tmp_path / "no data")})
    by_id = Comparison([], [Peer("peer", run.results)], truth=str(gone.path), columns=["AP"])
    assert comparison_rows(by_id) == [["Run", "AP"], ["peer", "100.0"]]


def test_a_file_alone_is_scored_by_its_class_names_and_timed_beside_a_run(detecting_run, tmp_path):
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images/a.png"), np.zeros((128, 128, 3), np.uint8))
    labels = dict(
        images=[dict(id=1, file_name="a.png", width=128, height=128)],
        annotations=[dict(id=1, image_id=1, category_id=2, bbox=[32, 48, 32, 32])],
        categories=[dict(id=1, name="square"), dict(id=2, name="disc")],
    )
    write_json(tmp_path / "val.json", labels)
    run = variant(detecting_run, tmp_path / "ours", {"val_dataloader.dataset.data_root": str(tmp_path)})
    write_json(run.truth, run.labels("val").as_data())
    right = yolo_file(tmp_path / "right.onnx", END_TO_END, names={0: "Disc", 1: "person"})
    wrong = yolo_file(tmp_path / "wrong.onnx", END_TO_END, names={0: "square", 1: "disc"})
    peers = [Peer("right", onnx=right), Peer("wrong", onnx=wrong)]
    head, ours, *theirs = comparison_rows(Comparison([str(run.path)], peers, columns=["AP"], speed=True))
    assert head == ["Run", "AP", "Parameters (M)", "GFLOPs", "ONNX latency (ms)"]
    assert [row[:2] for row in theirs] == [["right", "100.0"], ["wrong", "0.0"]]
    assert float(ours[2]) > float(theirs[0][2]) == 0 and float(ours[4]) > 0


def test_an_export_of_ours_is_a_peer_with_its_runs_accuracy(detecting_run, tmp_path):
    export_onnx(detecting_run, tmp_path / "ours.onnx")
    request = Comparison([str(detecting_run.path)], [Peer("file", onnx=tmp_path / "ours.onnx")], columns=["AP"])
    _, (_, of_run), (_, of_file) = comparison_rows(request)
    assert float(of_run) > 50 and float(of_file) == pytest.approx(float(of_run), abs=0.2)
