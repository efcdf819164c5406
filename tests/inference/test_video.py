import json
import os
import signal
import threading
import weakref
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from made_data import write
from made_images import Patches, painted

from mmsrdet.datasets.source import Source
from mmsrdet.errors import InputError
from mmsrdet.inference import Predictor
from mmsrdet.inference import predict_files as command
from mmsrdet.inference.predict_files import predict_files
from mmsrdet.inference.video import VideoReader, VideoWriter


def film(path, ticks=range(12), *, size=(96, 64), codec="h264", sound=0, turn=None, noise=0, title="", **options):
    """Ten ticks are a second. In frame n, a green box is 2n px from the left."""
    path.parent.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as file:
        file.metadata["title"] = title
        stream = file.add_stream(codec, 10, dict(g="10"), width=size[0], height=size[1], bit_rate=1_000_000)
        stream.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        audio = file.add_stream("aac", 8000) if sound else None
        for number, tick in enumerate(ticks):
            pixels = painted(size, [], [[2 * number % 64, 8, 2 * number % 64 + 16, 32]])
            pixels |= rng.integers(0, noise + 1, pixels.shape, np.uint8)
            frame = av.VideoFrame.from_ndarray(pixels, format="bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux([*audio.encode(silence), *audio.encode()])
    return path


def rows_in(out):
    return json.loads((out / "results.json").read_text())


def by_opencv(path):
    """The time in milliseconds and the pixels of each frame."""
    capture, frames = cv2.VideoCapture(str(path)), []
    while (pixels := capture.read()[1]) is not None:
        frames.append((round(capture.get(cv2.CAP_PROP_POS_MSEC)), pixels))
    return frames


def test_videos_and_images_in_a_folder_are_done_together(tmp_path):
    film(tmp_path / "in/a.mp4")
    film(tmp_path / "in/day 2" / os.fsdecode(b"caf\xe9.AVI"), range(3), codec="mpeg4")
    cv2.imwrite(str(tmp_path / "in/z.png"), painted((80, 60), [[30, 10, 50, 40]]))
    out = tmp_path / "in"
    assert predict_files(Patches(), [out], out) == (3, [])
    assert predict_files(Patches(), [out], out, overwrite=True) == (3, [])  # not its own videos
    still, *rows = rows_in(out)
    assert (still["file_name"], still["image_id"]) == ("z.png", 1) and "frame" not in still
    assert [row["image_id"] for row in rows] == list(range(2, 17))
    assert [(row["file_name"], row["frame"], row["time"], row["bbox"]) for row in rows] == [
        (name, frame, frame / 10, [2 * frame, 8, 16, 24])
        for name, count in [("a.mp4", 12), ("day 2/caf\udce9.AVI", 3)]
        for frame in range(count)
    ]
    drawn = by_opencv(out / "pictures/a.mp4")
    assert len(drawn) == 12 and (out / "pictures/day 2/caf\udce9.AVI.mp4").is_file()
    for number, (_, pixels) in enumerate(drawn):
        assert np.abs(pixels[20, 2 * number + 8] - [0, 255, 0]).max() < 12
        assert pixels[32, 2 * number + 8].max() > 120  # the box's lower edge, where the video is black


@pytest.mark.parametrize(
    ("turn", "box"),
    [
        ((-90, False), [32, 0, 24, 16]),
        ((90, False), [8, 80, 24, 16]),
        ((180, False), [80, 32, 16, 24]),
        ((0, True), [80, 8, 16, 24]),
        ((-90, True), [8, 0, 24, 16]),
    ],
)
def test_a_phones_rotation_is_honoured(turn, box, tmp_path):
    path = film(tmp_path / "a.mov", range(1), turn=turn)
    assert predict_files(Patches(), [path], tmp_path / "out", exif=False) == (1, [])
    assert rows_in(tmp_path / "out")[0]["bbox"] == box
    ((_, drawn),) = by_opencv(tmp_path / "out/pictures/a.mov.mp4")
    assert drawn.shape == ((96, 64, 3) if turn[0] % 180 else (64, 96, 3))


UNEVEN = [0, 1, 2, 5, 6, 20, 21, 22]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", dict(sound=6)),
        ("a.ts", dict(sound=6)),
        ("a.mp4", dict(sound=6, movflags="frag_keyframe+empty_moov")),
        ("a.mp4", dict(size=(97, 65))),
        ("a.avi", dict(codec="mpeg4", title="cafe")),
        ("a.webm", dict(codec="libvpx")),
        ("a.wmv", dict(codec="wmv2")),
        ("a.flv", {}),
    ],
)
def test_a_whole_video_of_uneven_times_is_not_called_damaged_and_keeps_its_times(name, options, tmp_path):
    path = film(tmp_path / name, UNEVEN, **options)
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert predict_files(Patches(), [path], tmp_path / "out") == (1, [])
    assert [row["time"] for row in rows_in(tmp_path / "out")] == [tick / 10 for tick in UNEVEN]
    (drawn,) = (tmp_path / "out/pictures").iterdir()
    assert [time for time, _ in by_opencv(drawn)] == [100 * tick for tick in UNEVEN]


def test_reordered_frames_in_an_avi_file_get_even_times(tmp_path):
    assert predict_files(Patches(), [film(tmp_path / "a.avi")], tmp_path / "out") == (1, [])
    assert [row["time"] for row in rows_in(tmp_path / "out")] == [n / 10 for n in range(12)]


def test_the_frames_that_a_trim_hides_are_neither_done_nor_missed(tmp_path):
    assert predict_files(Patches(), [film(tmp_path / "a.mp4", range(-4, 8))], tmp_path / "out") == (1, [])
    assert [(row["frame"], row["bbox"][0]) for row in rows_in(tmp_path / "out")] == [(n, 8 + 2 * n) for n in range(8)]


@pytest.mark.parametrize("fault", ["cut", "cut between frames", "hole", "noise"])
@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", dict(movflags="faststart")), ("a.mkv", {}), ("a.avi", dict(codec="mpeg4"))]
)
def test_a_damaged_video_is_named_and_all_that_can_be_read_is_done(name, options, fault, tmp_path):
    path = film(tmp_path / "in" / name, range(40), noise=31, **options)
    film(tmp_path / "in/b.mp4", range(2))
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as file:
        starts = [packet.pos for packet in file.demux() if packet.size]
    if fault == "hole":
        data[starts[14] + 50 : starts[17]] = bytes(starts[17] - starts[14] - 50)
    elif fault == "noise":
        data[starts[20] + 100 : starts[20] + 300] = np.random.default_rng(0).bytes(200)
    else:
        del data[starts[37] + 50 * (fault == "cut") :]
    path.write_bytes(data)
    done, (problem,) = predict_files(Patches(), [tmp_path / "in"], tmp_path / "out")
    assert done == 1 and problem.startswith(f"{path}: the video is") and "cut short" in problem
    frames = {(row["file_name"], row["frame"]) for row in rows_in(tmp_path / "out")}
    assert {(name, 0), (name, 30), ("b.mp4", 1)} <= frames
    assert len(by_opencv(next(tmp_path.glob("out/pictures/a*")))) > 30


def test_files_that_are_no_videos_are_named(tmp_path):
    unfinished = film(tmp_path / "c.mp4")
    unfinished.write_bytes(unfinished.read_bytes()[:1000])  # as a camera leaves it when its power fails
    paths = [write(tmp_path / "a.mp4", "text"), write(tmp_path / "b.mkv", ""), unfinished, tmp_path / "d.mov"]
    done, problems = predict_files(Patches(), paths, tmp_path / "out")
    assert done == 0 and [problem.partition(": ")[0] for problem in problems] == list(map(str, paths))
    assert not any("Error" in problem for problem in problems) and not (tmp_path / "out/pictures").exists()
    with pytest.raises(InputError, match="is a video"):
        Predictor(Patches())(unfinished)


@pytest.mark.parametrize("error", [None, MemoryError])
def test_a_stopped_video_keeps_its_results_and_what_was_drawn(error, tmp_path):
    class Stopped(Patches):
        batch_pixels = 0

        def find(self, image):
            if len(self.batches) == 6:
                assert len(rows_in(out)) == 5  # so a kill would have lost nothing
                if error:
                    raise error
                signal.raise_signal(signal.SIGTERM)
            return super().find(image)

    out = tmp_path / "out"
    done, (problem,) = predict_files(Stopped(), [film(tmp_path / "a.mp4")], out, label_format="coco")
    assert done == 0 and ("a.mp4: not done: MemoryError" if error else "interrupted after 0 of 1") in problem
    assert [row["frame"] for row in rows_in(out)] == list(range(5))
    assert len(by_opencv(out / "pictures/a.mp4")) == len(Source(str(out / "coco")).read().records) == 5
    assert (out / "unfinished.txt").exists() == (error is None)


def test_few_frames_are_held_and_decoding_and_drawing_overlap_with_detection(tmp_path, monkeypatch):
    frames, held = [], []
    decoded, drawn, detecting = threading.Event(), threading.Event(), threading.Event()
    from_array, add = command.from_array, VideoWriter.add

    def watched(pixels, *args):
        frames.append(weakref.ref(pixels))
        if len(frames) == 7:
            assert detecting.wait(20)
            decoded.set()
        return from_array(pixels, *args)

    def watched_add(self, pixels, time):
        if round(10 * time) == 4:
            assert detecting.wait(20)
            drawn.set()
        add(self, pixels, time)

    class Waiting(Patches):
        batch_pixels = 0

        def find(self, image):
            held.append(sum(frame() is not None for frame in list(frames)))
            if len(held) == 6:  # in frame 5, frame 6 is to be decoded and frame 4 drawn
                detecting.set()
                assert decoded.wait(20) and drawn.wait(20)
            return super().find(image)

    monkeypatch.setattr(command, "from_array", watched)
    monkeypatch.setattr(VideoWriter, "add", watched_add)
    assert predict_files(Waiting(), [film(tmp_path / "a.mp4", range(40))], tmp_path / "out") == (1, [])
    assert len(held) == 40 and max(held) <= 5


@pytest.mark.parametrize("label_format", ["yolo", "coco"])
def test_a_videos_frames_become_the_images_of_a_data_set(label_format, tmp_path):
    path, out = film(tmp_path / "a.mp4", range(3)), tmp_path / "out"
    assert predict_files(Patches(), [path], out, label_format=label_format, pictures=False) == (1, [])
    records = Source(str(out / label_format)).read().records
    assert [os.path.basename(record.path) for record in records] == [f"a_00000{n}.jpg" for n in range(3)]
    for number, record in enumerate(records):
        box = [2 * number, 8, 2 * number + 16, 32]
        assert record.boxes[0].corners == pytest.approx(box, abs=1e-3)
        assert Predictor(Patches())(record.path).boxes.tolist() == [box]
    assert not (out / "pictures").exists()


def test_joined_recordings_of_two_sizes_make_one_video(tmp_path):
    parts = [film(tmp_path / "part.ts", range(3), size=size).read_bytes() for size in [(96, 64), (128, 96)]]
    (path := tmp_path / "a.ts").write_bytes(b"".join(parts))
    predict_files(Patches(), [path], tmp_path / "out")
    assert [row["time"] for row in rows_in(tmp_path / "out")] == [n / 10 for n in range(6)]
    assert [frame.pixels.shape for frame in VideoReader(tmp_path / "out/pictures/a.ts.mp4").frames()] == [
        (64, 96, 3)
    ] * 6
