"""The report's opening: how good a model is, at which threshold, where it fails and how fast it runs."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..evaluation.thresholds import FEWEST_OBJECTS
from .comparison import benchmark_rows
from .costs import LATENCY, Cost
from .layouts import heading_of
from .mistakes_section import MISS_CAUSES, confusions, fates_by_size
from .outcome import Outcome, RunOutcome
from .page import counted, element, paragraph, percent, remark
from .results import Result
from .tables import Html, percent_cell
from .tested import TestedRun
from .threshold_section import weakest_first

_NAMED_THRESHOLDS = 4
_NOTICEABLE = 0.03  # a loss of recall
_RUNTIMES = {"torch": "PyTorch", "onnx": "ONNX Runtime"}


def _card(question: str, section: str, answer: str, *details: str) -> Html:
    title = element("a", question, href=f"#{section}")
    return element("div", title, element("strong", answer), *details, class_="card")


def _quality(outcome: RunOutcome, result: Result) -> Html:
    total, metrics = outcome.by_class.total(), outcome.run.metrics()
    detections = total.hits + total.false_alarms
    precision = f"{percent(total.precision)} of its {counted(detections, 'detection')} are right."
    overall, *small = result.main_figures
    figures = f"F1 is {percent(total.f1)}. {heading_of(overall)} is {percent_cell(metrics[overall])}"
    figures += "".join(f", and {percent_cell(metrics[key])} for small objects" for key in small if metrics[key])
    details = paragraph(precision if detections else "It has no detections."), paragraph(figures + ".")
    return _card("How good is it?", "accuracy", f"Finds {percent(total.recall)} of the objects", *details)


def _threshold(outcome: RunOutcome) -> Html:
    low, high = outcome.thresholds.min(), outcome.thresholds.max()
    answer = f"Scores from {low:.2f}" if low == high else f"{low:.2f} to {high:.2f}, by class"
    details = []
    if low < high and len(outcome.classes) <= _NAMED_THRESHOLDS:
        pairs = zip(outcome.classes, outcome.thresholds, strict=True)
        details.append(", ".join(f"{name} {threshold:.2f}" for name, threshold in pairs) + ".")
    if outcome.score_thr is not None:
        details.append("As --score-thr asks. Without it, each class has the threshold of its best F1.")
    elif not outcome.matching.hit.any() and not isinstance(outcome.run, TestedRun):
        details.append("That is the default, as no threshold finds any object. The model needs more training.")
    else:
        details.append("Chosen for the best F1 on validation. The pictures here and those of predict use the same.")
    return _card("At which threshold?", "thresholds", answer, *map(paragraph, details))


def weaknesses(outcome: Outcome) -> Iterator[str]:
    """The weakest class, the weakest size, the commonest cause of a miss, and the commonest confusion."""
    if len(labels := weakest_first(outcome)) > 1:
        name, own = outcome.classes[labels[0]], outcome.by_class.at(labels[0])
        yield f"The weakest class is {name}: {own.hits:,} of {own.objects:,} found, F1 {percent(own.f1)}."
    sizes = fates_by_size(outcome)
    found, *causes = sizes.pop("all")
    recalls = {size: fates[0] / fates.sum() for size, fates in sizes.items() if fates.sum() >= FEWEST_OBJECTS}
    if recalls and min(recalls.values()) < found / (found + sum(causes)) - _NOTICEABLE:
        size = min(recalls, key=recalls.__getitem__)
        yield f"The hardest size is {size}: {percent(recalls[size])} found."
    if any(causes):
        cause = MISS_CAUSES[1 + int(np.argmax(causes))]
        yield f"{percent(max(causes) / sum(causes))} of the missed objects are {cause.title}."
    if (confused := confusions(outcome)).max() > 1:
        true, detected = np.unravel_index(confused.argmax(), confused.shape)
        times = f"{confused.max():,} times"
        yield f"The commonest mix-up is {outcome.classes[true]} taken for {outcome.classes[detected]}: {times}."


def _failures(outcome: Outcome) -> Html:
    total = outcome.by_class.total()
    answer = f"{total.misses:,} missed, {counted(total.false_alarms, 'false alarm')}"
    lines = [element("li", line) for line in weaknesses(outcome)] if total.mistakes else []
    return _card("Where does it fail?", "mistakes", answer, element("ul", *lines))


def runtime_of(cost: Cost) -> str:
    return _RUNTIMES.get(cost.runtime, cost.runtime)


def _speed(cost: Cost) -> Html:
    rate = f"That is {1 / cost.latency:,.1f} images a second in {runtime_of(cost)}, on this machine."
    answer = f"{1000 * cost.latency:,.1f} ms an image"
    return _card("How fast is it?", "speed", answer, paragraph(rate), paragraph(cost.conditions))


def cards(outcome: RunOutcome, result: Result, cost: Cost | None) -> Html:
    each = [_quality(outcome, result), _threshold(outcome), _failures(outcome), *([_speed(cost)] if cost else [])]
    return element("div", *each, class_="cards")


def overview_rows(
    results: Sequence[Result], outcomes: Mapping[str, Outcome], costs: Mapping[str, Cost]
) -> list[list[str]]:
    """A row for each run: its main figures over its seeds, and its first seed's at its thresholds."""
    head, *rows = benchmark_rows(results, columns=list(map(heading_of, results[0].main_figures)))
    runtimes_differ = len({cost.runtime for cost in costs.values()}) > 1
    for row in rows:
        total = outcomes[row[0]].by_class.total()
        row += map(percent, (total.recall, total.precision, total.f1))
        row += [costs[row[0]].cells()[LATENCY]] if costs else []
        row += [runtime_of(costs[row[0]])] if runtimes_differ else []
    return [[*head, "Recall", "Precision", "F1", *[LATENCY] * bool(costs), *["Runtime"] * runtimes_differ], *rows]


def about_the_images(outcome: RunOutcome) -> Html:
    objects = counted(outcome.by_class.objects.sum(), "object")
    images = f"{counted(len(outcome.labels.records), 'image')} with {objects} of "
    images += counted(int((outcome.by_class.objects > 0).sum()), "class", "classes")
    where = outcome.run.title if isinstance(outcome.run, TestedRun) else "the validation data"
    return paragraph(f"Scored on {where}: {images}.")


def small_print(outcome: RunOutcome) -> Html:
    text = "An object is found if a box of its class overlaps it with an IoU of 0.5 or more. "
    if outcome.score_thr is None and not isinstance(outcome.run, TestedRun):
        text += "These images also chose the thresholds, so new ones may do a little worse (see --split test)."
    return remark(text)
