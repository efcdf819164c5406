"""Checkpoints by URL, from a server of our own on loopback."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from mmengine.runner import CheckpointLoader

from mmsrdet.errors import InputError
from mmsrdet.runs.checkpoints import read_checkpoint, safe_loading


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Saves a value, and returns its URL."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, kwargs=dict(poll_interval=0.01), daemon=True).start()

    def served(name, value):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        torch.save(value, tmp_path / name)
        return f"http://127.0.0.1:{server.server_port}/{name}"

    yield served
    server.shutdown()
    server.server_close()


def test_a_pickled_call_is_not_made_by_any_route(serve, tmp_path, monkeypatch):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    url = serve("code.pth", dict(extra=Touches()))
    monkeypatch.setenv("MMENGINE_HOME", str(tmp_path))
    (tmp_path / "open_mmlab.json").write_text(json.dumps(dict(mine=url)))
    for source in (url, "open-mmlab://mine"):
        with pytest.raises(InputError, match="holds code as well as weights"):
            read_checkpoint(source)
        with safe_loading(), pytest.raises(InputError, match="holds code as well as weights"):
            CheckpointLoader.load_checkpoint(source)
    assert not (tmp_path / "touched").exists()


def test_files_of_one_name_are_kept_apart_and_fetched_once(serve, tmp_path):
    urls = [serve(f"{run}/final.pth", dict(run=run)) for run in "ab"]
    assert [read_checkpoint(url)["run"] for url in urls] == ["a", "b"]
    (tmp_path / "a/final.pth").unlink()
    assert read_checkpoint(urls[0])["run"] == "a"


def test_a_failed_download_is_named_and_made_again(serve, tmp_path):
    url = serve("w.pth", {})
    with pytest.raises(InputError, match=r"w\.pth2: could not be downloaded.*404"):
        read_checkpoint(url + "2")
    (tmp_path / "w.pth").write_text("<html>Please sign in</html>")
    with pytest.raises(InputError, match=r"^http://127\.0\.0\.1:\d+/w\.pth: "):
        read_checkpoint(url)
    assert read_checkpoint(serve("w.pth", dict(whole=True))) == dict(whole=True)


def test_the_safe_loader_honours_map_location_and_leaves_with_its_block(serve):
    url, before = serve("w.pth", dict(w=torch.ones(2))), dict(CheckpointLoader._schemes)
    with safe_loading():
        assert CheckpointLoader.load_checkpoint(url, map_location="meta")["w"].is_meta
    assert dict(CheckpointLoader._schemes) == before
