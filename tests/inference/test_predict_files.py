import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio.transform
import rasterio.warp
from affine import Affine
from made_data import write
from made_images import Patches, painted, with_orientation, write_survey, write_tiff
from PIL import Image
from rasterio.control import GroundControlPoint

from mmsrdet.errors import InputError
from mmsrdet.inference.predict_files import predict_files

BOX = [30, 10, 50, 40]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(4):
        image = painted((80, 60), [BOX])
        image[0, 0] = number
        cv2.imwrite(str(tmp_path / f"in/{number}.png"), image)
    return tmp_path / "in"


def rows_in(out):
    return json.loads((out / "results.json").read_text(encoding="ascii"))


def test_nothing_of_the_users_is_overwritten(tmp_path):
    for name in ("a.png", "a.jpg", "a.png.jpg"):
        cv2.imwrite(str(tmp_path / name), painted((80, 60), [BOX]))
    assert predict_files(Patches(), [tmp_path], tmp_path) == (3, [])
    assert len(list(tmp_path.glob("pictures/*"))) == 3 and not (tmp_path / "unfinished.txt").exists()
    assert predict_files(Patches(), [tmp_path], tmp_path, overwrite=True) == (3, [])  # not its own pictures
    for sources, out, overwrite, message in [
        ([tmp_path], tmp_path, False, "results.json: already exists"),
        ([tmp_path], write(tmp_path / "run/final.pth", "").parent, True, "files of the run"),
        ([tmp_path], write(tmp_path / "labels/results.json", '{"images": []}').parent, True, "already exists"),
        ([tmp_path], write(tmp_path / "tasks/results.json", '[{"id": 1}]').parent, True, "already exists"),
        ([tmp_path / "a.png"], write(tmp_path / "own/pictures/a.png.jpg", "x").parents[1], True, "did not write it"),
        ([tmp_path / "pictures/a.jpg"], tmp_path, True, "is an input"),
    ]:
        with pytest.raises(InputError, match=message):
            predict_files(Patches(), sources, out, overwrite=overwrite)


_SIGNALLED = """
import os, sys
from made_images import Patches
from mmsrdet.inference.predict_files import predict_files

class Signalled(Patches):
    batch_pixels = 0
    def find(self, image):
        if image[0, 0, 0] == 2:
            os.kill(os.getpid(), int(sys.argv[3]))
        return super().find(image)

print(*predict_files(Signalled(), [sys.argv[1]], sys.argv[2])[1])
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_results_so_far(number, folder, tmp_path):
    command = [sys.executable, "-c", _SIGNALLED, folder, tmp_path / "out", str(int(number))]
    done = subprocess.run(
        command,
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    )
    assert [row["file_name"] for row in rows_in(tmp_path / "out")] == ["0.png", "1.png"]
    assert (tmp_path / "out/unfinished.txt").exists()
    assert done.stdout.strip() == ("" if number == signal.SIGKILL else "interrupted after 2 of 4 images")


@pytest.mark.parametrize("error", [MemoryError, RuntimeError, cv2.error])
@pytest.mark.parametrize("batch_pixels", [0, 1 << 20])
def test_an_image_that_runs_out_of_memory_is_named_and_the_next_is_done(error, batch_pixels, folder, tmp_path):
    class Starved(Patches):
        def find(self, image):
            if image[0, 0, 0] == 1:
                raise error("cannot allocate")
            return super().find(image)

    Starved.batch_pixels = batch_pixels
    done, (problem,) = predict_files(Starved(), [folder], tmp_path / "out")
    assert done == 3 and "1.png: not done" in problem and "cannot allocate" in problem
    assert [row["file_name"] for row in rows_in(tmp_path / "out")] == ["0.png", "2.png", "3.png"]


def test_earlier_results_stay_if_no_image_can_be_read(folder, tmp_path):
    predict_files(Patches(), [folder], tmp_path / "out")
    assert predict_files(Patches(), [write(tmp_path / "a.jpg", "text")], tmp_path / "out", overwrite=True)[0] == 0
    assert len(rows_in(tmp_path / "out")) == 4


def test_a_latin_1_file_name_leads_back_to_its_file(folder, tmp_path):
    (folder / "3.png").rename(folder / os.fsdecode(b"caf\xe9.png"))
    assert predict_files(Patches(), [folder], tmp_path / "out") == (4, [])
    name = rows_in(tmp_path / "out")[-1]["file_name"]
    assert os.fsencode(name) == b"caf\xe9.png" and (tmp_path / f"out/pictures/{name}.jpg").is_file()


@pytest.mark.parametrize(("exif", "box"), [(None, [20, 30, 30, 20]), (False, [30, 10, 20, 30])])
def test_the_results_of_a_turned_image_say_which_frame_they_are_in(exif, box, tmp_path):
    with_orientation(Image.fromarray(painted((80, 60), [BOX])), 6, tmp_path / "a.png")
    predict_files(Patches(), [tmp_path / "a.png"], tmp_path / "out", exif=exif)
    (row,) = rows_in(tmp_path / "out")
    assert (row["bbox"], row["exif"]) == (box, "applied" if exif is None else "ignored")


def rings_in(path):
    return np.array([feature["geometry"]["coordinates"][0] for feature in json.loads(path.read_text())["features"]])


NORTH_UP = Affine(0.5, 0, 500_000, 0, -0.5, 6_000_000)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", NORTH_UP),
        ("EPSG:32733", NORTH_UP @ Affine.rotation(30)),
        ("EPSG:3857", NORTH_UP @ Affine.scale(1, -1)),
        ("EPSG:4326", Affine(1e-5, 0, -70, 0, -1e-5, 45)),
    ],
)
@pytest.mark.parametrize("by_control_points", [False, True])
def test_geojson_lands_where_the_library_puts_the_pixels(crs, transform, by_control_points, tmp_path):
    points = [GroundControlPoint(y, x, *(transform @ (x, y))) for x in (0, 80) for y in (0, 60)]
    placing = dict(gcps=points) if by_control_points else dict(transform=transform)
    path = write_tiff(tmp_path / "a.tif", painted((80, 60), [BOX]), crs=crs, **placing)
    assert predict_files(Patches(), [path], tmp_path / "out") == (1, [])
    (ring,) = rings_in(tmp_path / "out/geojson/a.tif.geojson")
    rows, columns = rasterio.transform.rowcol(transform, *rasterio.warp.transform("EPSG:4326", crs, *ring.T), op=float)
    assert set(zip(np.round(columns, 2), np.round(rows, 2), strict=True)) == {(30, 10), (30, 40), (50, 10), (50, 40)}
    assert (ring[0] == ring[-1]).all() and cv2.contourArea((ring - ring[0]).astype(np.float32), oriented=True) > 0


def test_a_survey_gets_a_preview_and_geojson_and_a_plain_tiff_gets_no_geojson(tmp_path):
    placing = dict(crs="EPSG:4326", transform=Affine(1e-4, 0, 10, 0, -1e-4, 50))
    write_survey(tmp_path / "survey.tif", (8192, 820), [[8000, 400, 8040, 440]], **placing)
    write_tiff(tmp_path / "plain.tif", np.zeros((9, 9, 5), np.uint8))
    assert predict_files(Patches(channels=[2]), [tmp_path], tmp_path / "out", bands=(5, 1, 2)) == (2, [])
    (path,) = (tmp_path / "out/geojson").iterdir()
    assert rings_in(path).tolist() == [
        [[10.8, 49.96], [10.8, 49.956], [10.804, 49.956], [10.804, 49.96], [10.8, 49.96]]
    ]
    preview = cv2.imread(str(tmp_path / "out/pictures/survey.tif.jpg"))
    assert preview.shape == (410, 4096, 3) and preview[210, 4010, 2] > 200 and not preview[:, :3000].any()
