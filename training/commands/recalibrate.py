"""`misgiving recalibrate`: makes an existing probe's probabilities fit new verdicts."""

from app.commands.engine_options import with_engine
from app.engine.settings import EngineSettings
from app.errors import UserError
from training.commands import shared
from training.commands.columns import with_columns
from training.commands.judge import with_judge
from training.data.columns import Columns
from training.grading.settings import JudgeSettings
from training.settings import Asking


@with_columns
@with_judge
@shared.with_asking
@with_engine
def recalibrate(
    engine: EngineSettings,
    asking: Asking,
    judge: JudgeSettings,
    columns: Columns,
    more: shared.MoreData = None,
    data: shared.Data = None,
    probe: shared.ProbeFolder = None,
    out: shared.Out = None,
    limit: shared.Limit = None,
    skill: shared.ForcedSkill = None,
) -> None:
    """Fit a probe's probabilities to a few hundred verdicts on your own traffic."""
    from training.tasks import load_sources

    if not (data or more):
        raise UserError("Name the verdicts with --data: a record, a review sheet or questions.")
    sources = load_sources([*(data or ()), *(more or ())], columns, "train", limit)

    from app.engine.checkpoint import open_checkpoint
    from probes import folder
    from training import recalibration
    from training.destination import destination
    from training.trial import trial

    checkpoint = open_checkpoint(engine)
    out = destination(out, checkpoint.name)
    with trial(checkpoint, probe, skill, sources, asking, judge) as run:
        new, changes = recalibration.recalibrate(
            run.collector, run.detector.probe, run.examples, skill
        )
    folder.save(new, out)
    for name, change in changes.items():
        print(
            f"{name}: on {change.rows} verdicts, the calibration error goes from "
            f"{change.ece_before:.3f} to {change.ece_after:.3f} (cross-validated)."
        )
    print(f"Probe: {out}")
