"""`misgiving train`: questions in; a probe and its report out."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.commands.options import with_engine
from app.engine.settings import EngineSettings
from training.commands import options
from training.commands.reading import with_columns, with_judge
from training.data.columns import Columns
from training.grading.settings import JudgeSettings
from training.settings import Asking, Fitting, Selection


@with_columns
@with_judge
@options.with_fitting
@options.with_asking
@with_engine
@options.with_selection
def train(
    selection: Selection,
    engine: EngineSettings,
    asking: Asking,
    fitting: Fitting,
    judge: JudgeSettings,
    columns: Columns,
    more: options.MoreData = None,
    out: options.Out = None,
    extend: Annotated[
        bool, typer.Option("--extend", help="Keep the other skills of the model's probe.")
    ] = False,
    probe: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The probe to extend, if not the usual one.")
    ] = None,
    report: Annotated[
        Literal["full", "quick"],
        typer.Option(help="quick leaves out the heat map, p(True) and the paper's recipe."),
    ] = "full",
    workers: Annotated[
        int | None, typer.Option(min=1, help="Collect on this many copies of the model, on Ray.")
    ] = None,
    ray_address: Annotated[
        str | None, typer.Option(help="The Ray cluster for --workers. By default a new local one.")
    ] = None,
) -> None:
    """Train a probe for a model: on your own questions or, with no --data, on TriviaQA."""
    from training.data.tasks import plan

    planned = plan(selection, more, columns)

    from app.engine.checkpoint import open_checkpoint
    from app.scoring.lookup import describe, load_probe
    from probes import folder
    from training.collecting.collector import collecting
    from training.commands.options import destination
    from training.pipeline import study
    from training.pipeline.skill import SkillTraining
    from training.progress import say
    from training.report import page, terminal
    from training.updating.certificates import assemble

    checkpoint = open_checkpoint(engine)
    out = destination(out, checkpoint.name)
    base = load_probe(checkpoint, probe) if extend or probe else None
    asking = asking.in_mode(base.model.template_options if base else {})
    model = describe(checkpoint).model_copy(update={"template_options": asking.template_options})

    with collecting(checkpoint, workers, ray_address) as collector:
        trained = {
            t.skill: SkillTraining(collector, t, asking, fitting, judge).train() for t in planned
        }
        made = assemble(collector, model, trained, base)
        folder.save(made, out)
        for name in trained:
            print(terminal.of_skill(name, made.skills[name].card))
        transfer = study.transfer(collector, list(trained.values()))
        quick = study.by_skill(collector, trained, asking, fitting.tap, full=False)
        page.write(out / page.REPORT, folder.load(out), quick, transfer)
        print(f"Probe: {out}\nReport: {out / page.REPORT}", flush=True)
        if report == "full":
            say("The probe is ready to serve. What follows only completes its report.")
            whole = study.by_skill(collector, trained, asking, fitting.tap, full=True)
            page.write(out / page.REPORT, folder.load(out), whole, transfer)
