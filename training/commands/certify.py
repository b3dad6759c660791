"""`misgiving certify`: finds the thresholds that keep a probe's errors within given rates."""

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
def certify(
    engine: EngineSettings,
    asking: Asking,
    judge: JudgeSettings,
    columns: Columns,
    more: shared.MoreData = None,
    data: shared.Data = None,
    probe: shared.ProbeFolder = None,
    out: shared.Out = None,
    limit: shared.Limit = None,
) -> None:
    """Certify error rates for max_error_rate, on about 2,000 rows that the probe has never seen."""
    from training.tasks import load_sources

    if not (data or more):
        raise UserError("Name rows like your traffic, which the probe never saw, with --data.")
    sources = load_sources([*(data or ()), *(more or ())], columns, "test", limit)

    from app.engine.checkpoint import open_checkpoint
    from probes import folder
    from training import summary
    from training.certificates import recertified
    from training.destination import destination
    from training.evaluation import score
    from training.trial import trial

    checkpoint = open_checkpoint(engine)
    out = destination(out, checkpoint.name)
    with trial(checkpoint, probe, None, sources, asking, judge) as run:
        old = run.detector.probe
        changed = recertified(old, score(run.collector, run.detector, run.examples))
    folder.save(old.with_skills(changed), out)
    for name, skill in changed.items():
        print(name, *summary.certificates(skill.card) or ["  No rate can be certified."], sep="\n")
    print(f"Probe: {out}")
