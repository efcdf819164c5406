"""The report's sections with the figures of Noh et al. and Wang et al."""

from collections.abc import Iterator, Mapping

from ..runs.folder import RunFolder
from .errors_report import detections_figure, false_positives_figure, kind_rows, parts_of
from .figures import NotApplicable
from .outcome import RunOutcome
from .page import element, paragraph, picture
from .receptive_field import Field, field_figure, field_rows
from .side_by_side import SideBySide
from .tables import html_table


def side_by_side_section(outcomes: Mapping[str, RunOutcome]) -> Iterator[str]:
    yield paragraph("The first images with objects, at each run's thresholds. The crops are of the smallest objects.")
    pictures = SideBySide(outcomes, count=3)
    for name, figure in zip(pictures.names, pictures.figures(), strict=True):
        yield picture(figure, f"Detections in {name}", "jpeg")


def kinds_section(outcomes: Mapping[str, RunOutcome]) -> Iterator[str]:
    diagnosis = {name: parts_of(outcome, {}) for name, outcome in outcomes.items()}
    yield paragraph(
        "What the best detections are: correct (Cor), badly placed or repeated (Loc), on an object of a similar class "
        "(Sim) or of another (Oth), or on the background (BG). The table counts as many as there are objects."
    )
    yield picture(detections_figure(diagnosis), "The make-up of the best detections")
    yield picture(false_positives_figure(diagnosis), "The make-up of the best false positives")
    yield html_table(kind_rows(diagnosis))


def fields_section(runs: Mapping[str, RunFolder]) -> Iterator[str]:
    from .trace_fields import fields_of  # which loads torch

    first_names: dict[Field, str] = {}
    for run_name, run in runs.items():
        try:
            for name, field in fields_of(run_name, run.config()).items():
                first_names.setdefault(field, name)
        except NotApplicable as reason:
            yield paragraph(str(reason))
    if not first_names:
        return
    fields = {first_names[field]: field for field in sorted(first_names)}
    yield paragraph(
        "DRRF is the share of the image that a half-size RoI's feature sees, over the share that its target sees. "
        "At 1 they match. Maps that are alike are listed once."
    )
    yield html_table(field_rows(fields))
    yield picture(field_figure(fields), "DRRF against RoI width")


def features_section(runs: Mapping[str, RunFolder]) -> Iterator[str]:
    from .feature_pictures import feature_figure, mask_figure  # which load torch

    yield paragraph("RoI features on their three principal axes, with their distance from the matched target.")
    heads = {name: head for name, run in runs.items() if (head := run.config().model.get("roi_head"))}
    with_generator = [name for name, head in heads.items() if head.get("generator")]
    for name in with_generator or list(heads)[:1]:
        yield element("h3", name)
        try:
            yield picture(feature_figure(runs[name], 3), f"RoI features of {name}")
        except NotApplicable as reason:
            yield paragraph(str(reason))
    *_, last = runs
    yield paragraph(f"The cells that {last} would imitate under the fine-grained mask, for several ψ.")
    yield picture(mask_figure(runs[last]), "The imitation mask", "jpeg")
