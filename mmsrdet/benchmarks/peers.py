"""Detectors that have no run folder: their COCO results and their ONNX files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets.records import Labels
from ..errors import InputError
from ..evaluation.boxes import Detections
from ..evaluation.results import read_results
from ..inference import Predictor
from ..inference.found import Model
from ..inference.onnx_model import OnnxModel, open_session
from ..inference.run_data import detect_all
from ..reports.results import Result, Scorer
from .yolo_model import SCORE_THR_FOR_AP, SCORE_THR_IN_USE, YoloModel


class Peer(NamedTuple):
    """One seed of a detector. It has results, an ONNX file or both."""

    name: str
    results: Path | None = None
    onnx: Path | None = None
    size: int | None = None  # of the input, if the file takes any

    @classmethod
    def parse(cls, words: Sequence[str]) -> Peer:
        """From what follows `--peer`: a name, then any of RESULTS.json, MODEL.onnx and size=PIXELS."""
        name, *rest = words
        if not rest or name.lower().endswith((".json", ".onnx")):
            raise InputError(f"--peer {name}: give a name, and then RESULTS.json, MODEL.onnx or both")
        peer = cls(name)
        for word in rest:
            path, pixels = Path(word).expanduser(), word.removeprefix("size=")
            if word.startswith("size=") and pixels.isdecimal() and 32 <= int(pixels) <= 8192:
                peer = peer._replace(size=int(pixels))
            elif path.suffix.lower() not in (".json", ".onnx"):
                raise InputError(f"--peer {name}: {word} is not a .json file, an .onnx file or size=32 to size=8192")
            elif not path.is_file():
                raise InputError(f"--peer {name}: {word}: no such file")
            elif path.suffix.lower() == ".json" and not peer.results:
                peer = peer._replace(results=path)
            elif path.suffix.lower() == ".onnx" and not peer.onnx:
                peer = peer._replace(onnx=path)
            else:
                raise InputError(f"--peer {name}: has two {path.suffix} files; give each seed a --peer NAME_seedN")
        if peer.size and not peer.onnx:
            raise InputError(f"--peer {name}: size= goes with an ONNX file")
        return peer

    def model(self, score_thr: float = SCORE_THR_IN_USE) -> Model:
        """Its ONNX file, in a session like those of ours. `score_thr` is for a YOLO-style one."""
        if self.onnx is None:
            raise InputError(f"--peer {self.name}: needs an ONNX file to be timed")
        session = open_session(self.onnx)
        if "mmsrdet_format" not in session.get_modelmeta().custom_metadata_map:
            return YoloModel(self.onnx, session, size=self.size, score_thr=score_thr)
        if self.size:
            raise InputError(f"{self.onnx}: an export of ours sizes its own input, so size= cannot be used")
        return OnnxModel(self.onnx)


def detect_with(peer: Peer, labels: Labels, tile: int | None) -> Detections:
    """Runs the ONNX file. Its classes are matched with those of `labels` by name, and any others are left out."""
    model = peer.model(SCORE_THR_FOR_AP)
    if not model.classes:
        raise InputError(f"{peer.onnx}: its metadata names no classes, so give --peer {peer.name} its results as well")
    numbers = {name.casefold(): number for number, name in enumerate(labels.classes)}
    numbers |= {name: number for number, name in enumerate(labels.classes)}
    ours = np.array([numbers.get(name, numbers.get(name.casefold(), -1)) for name in model.classes])
    if (ours < 0).all():
        raise InputError(f"{peer.onnx}: none of its classes, such as {next(iter(model.classes))!r}, is in the data")
    found = detect_all(Predictor(model, tile=tile), labels)
    if found.label.max(initial=0) >= len(ours):
        raise InputError(f"{peer.onnx}: finds class {found.label.max()}, and its metadata names only {len(ours)}")
    found = replace(found, label=ours[found.label])
    return found[found.label >= 0]


def peer_result(peer: Peer, scorer: Scorer, *, tile: int | None = None) -> Result:
    """The peer, scored as the scorer's run was and on the same images. Without results, its ONNX file is run."""
    run, truth = scorer.run, scorer.truth
    if truth is None:
        raise InputError(f"{run.path}: has no saved labels on which to score {peer.name}; DetectionMetric saves them")
    if peer.results is None or tile:
        return scorer.score(peer.name, str(peer.onnx), detect_with(peer, run.scored_labels(truth), tile))
    try:
        labels = run.scored_labels(truth)  # which have the images' file names
    except InputError as gone:
        try:
            found = read_results(peer.results, truth)
        except InputError as error:
            raise InputError(
                f"{error}\nOnly image ids can be matched, as the run's data is not at hand: {gone}"
            ) from None
    else:
        found = read_results(peer.results, labels)
    return scorer.score(peer.name, str(peer.results), found)
