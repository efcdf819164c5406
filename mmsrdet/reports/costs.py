"""What a detector costs to run, as the benchmarks measure it and the tables show it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from .results import Result

LATENCY = "Latency (ms)"


class Size(NamedTuple):
    """None where it is not known."""

    parameters: int | None
    flops: float | None  # for an image, at two to a multiply-add


class Cost(NamedTuple):
    runtime: str
    size: Size
    latency: float  # seconds an image, from decoded image to boxes
    speed: float  # the first detector's latency over this one's, as the median over rounds
    conditions: str = ""  # sentences on the images and the machine

    def cells(self) -> dict[str, str]:
        parameters, flops = self.size
        return {
            "Parameters (M)": "n/a" if parameters is None else f"{parameters / 1e6:.2f}",
            "GFLOPs": "n/a" if flops is None else f"{flops / 1e9:.1f}",
            LATENCY: f"{1000 * self.latency:.1f}",
        }


def with_costs(results: Sequence[Result], costs: Mapping[str, Cost]) -> list[Result]:
    """The results, with notes of the costs of one timing run, which are by row."""
    timed = datetime.now(UTC).isoformat(timespec="milliseconds")
    notes = {name: cost.cells() | dict(runtime=cost.runtime, timed=timed) for name, cost in costs.items()}
    return [result.with_notes(notes.get(result.name, {})) for result in results]


def last_timed(results: Sequence[Result]) -> list[Result]:
    """Those with a latency from the latest timing run. Latencies from different ones cannot be compared."""
    timed = [result for result in results if LATENCY in result.notes]
    latest = max((result.notes.get("timed", "") for result in timed), default="")
    return [result for result in timed if result.notes.get("timed", "") == latest]


def latency_heading(timed: Sequence[Result]) -> str:
    in_onnx = {result.notes.get("runtime") for result in timed} - {None, ""} == {"onnx"}
    return "ONNX latency (ms)" if in_onnx else LATENCY
