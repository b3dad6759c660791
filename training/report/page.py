"""Fills the report's templates. They escape every value, so users' text stays text."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from app.errors import UserError
from probes.probe import Probe
from training.fitting.samples import SUBTYPES
from training.measuring import curves
from training.measuring.analyses import Transfer
from training.measuring.section import Section

REPORT = "report.html"
MISTAKES = 10  # Of each kind.
THRESHOLDS = (0.0, 0.3, 0.5, 0.7, 0.9)
MOST_POINTS = 400  # Of a curve.
WEAK_AUC = 0.65


def write(
    path: Path, probe: Probe, sections: Sequence[Section], transfer: Transfer | None = None
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("training.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        probe=probe,
        subtypes=SUBTYPES,
        transfer=transfer,
        sections=[(s, _view(s)) for s in sections],
    )
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_text(page, encoding="utf-8", errors="replace")
        draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write the report to {path}: {error.strerror}.") from error


def doubts(figures: dict[str, float]) -> list[str]:
    """The reasons not to rely on a probe with these figures."""
    if "auc" not in figures:
        return ["The scored test replies are not both right and wrong, so nothing was measured."]
    reasons = {
        "It tells right from wrong only weakly.": figures["auc"] < WEAK_AUC,
        "It is not clearly better than the lowest log-probability, which needs no probe.": (
            figures["auc_low"] <= figures["lowest_logprob_auc"]
        ),
        "Its probabilities are further off than chance explains. Recalibrate it.": (
            figures["ece"] > max(0.05, figures["ece_by_chance"] + 0.01)
        ),
        "It leaves over a tenth of the replies that are not refusals unscored.": (
            figures.get("scored_share_of_non_refusals", 1) < 0.9
        ),
        "The interval is wide: test on more rows.": figures["auc_high"] - figures["auc_low"] > 0.15,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _view(section: Section) -> dict[str, object]:
    scored, view = section.scored, {"doubts": doubts(section.figures)}
    if not scored:
        return dict(view)
    correct = [result.example.correct for result in scored]
    probabilities = [result.verdict.probability or 0.0 for result in scored]
    baseline = [result.lowest_logprob or 0.0 for result in scored]
    cuts = [curves.cuts(scores, correct) for scores in (probabilities, baseline)]
    kept = ([cut for cut in cuts[0] if cut.threshold >= floor] for floor in THRESHOLDS)
    return {
        **view,
        "roc": [_thinned(curves.roc(scores, correct)) for scores in (probabilities, baseline)],
        "coverage": [_thinned([(c.coverage, c.accuracy) for c in each]) for each in cuts],
        "bands": curves.reliability(probabilities, correct),
        "thresholds": [(t, each[-1]) for t, each in zip(THRESHOLDS, kept, strict=True) if each],
        "trusted": [result for result in scored if not result.example.correct][:MISTAKES],
        "doubted": [result for result in scored[::-1] if result.example.correct][:MISTAKES],
    }


def _thinned(points: curves.Points) -> curves.Points:
    return [*points[: -1 : len(points) // MOST_POINTS + 1], points[-1]]
