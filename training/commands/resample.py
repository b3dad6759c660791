"""`misgiving resample`: what `train --error-types` adds, for a probe that is trained already."""

from typing import Annotated

import typer

from app.commands.engine_options import with_engine
from app.engine.settings import EngineSettings
from app.errors import UserError
from training.commands import shared
from training.commands.columns import with_columns
from training.commands.judge import with_judge
from training.data.columns import Columns
from training.grading.settings import JudgeSettings
from training.settings import Asking, Fitting


@with_columns
@with_judge
@shared.with_asking
@with_engine
def resample(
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
    resamples: Annotated[int, typer.Option(min=2, help="Samples a question.")] = Fitting.resamples,
) -> None:
    """Teach a probe error types and to choose among candidates, on questions it has never seen."""
    from training.tasks import load_sources

    if not (data or more):
        raise UserError("Name questions with answers, which the probe never saw, with --data.")
    sources = load_sources([*(data or ()), *(more or ())], columns, "train", limit)

    from app.engine.checkpoint import open_checkpoint
    from probes import folder
    from training import summary
    from training.destination import destination
    from training.resampling.extension import resampled_skills
    from training.trial import trial

    checkpoint = open_checkpoint(engine)
    out = destination(out, checkpoint.name)
    with trial(checkpoint, probe, skill, sources, asking, judge) as run:
        old, changed = run.detector.probe, resampled_skills(run, resamples, skill)
    folder.save(old.with_skills(changed), out)
    for name, each in changed.items():
        print(summary.of_error_types(name, each.card))
    print(f"Probe: {out}")
