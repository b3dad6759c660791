"""`misgiving analyze`: the paper's analyses, each on its own.

Each fits as `train` does, from the replies on disk where there are some, and saves no probe.
"""

import json
from dataclasses import asdict, replace
from enum import StrEnum
from typing import Annotated

import typer

from app.commands.options import with_engine
from app.engine.settings import EngineSettings
from training.commands import options
from training.commands.reading import with_columns, with_judge
from training.data.columns import Columns
from training.grading.settings import JudgeSettings
from training.settings import Asking, Fitting, Selection


class Analysis(StrEnum):
    HEATMAP = "heatmap"
    BASELINES = "baselines"
    TRANSFER = "transfer"


@with_columns
@with_judge
@options.with_fitting
@options.with_asking
@with_engine
@options.with_selection
def analyze(
    analysis: Annotated[Analysis, typer.Argument(help="Which one to run.")],
    selection: Selection,
    engine: EngineSettings,
    asking: Asking,
    fitting: Fitting,
    judge: JudgeSettings,
    columns: Columns,
    more: options.MoreData = None,
    as_json: options.Json = False,
) -> None:
    """Run one of the paper's analyses: AUC by layer and token, all baselines, or transfer."""
    from training.data.tasks import plan

    planned = plan(selection, more, columns)

    from app.engine.checkpoint import open_checkpoint
    from training.collecting.collector import collecting
    from training.pipeline import study
    from training.pipeline.skill import SkillTraining
    from training.report import terminal

    fitting = replace(fitting, router=False, error_types=False)
    with collecting(open_checkpoint(engine)) as collector:
        trained = {
            task.skill: SkillTraining(collector, task, asking, fitting, judge).train()
            for task in planned
        }
        if analysis == Analysis.TRANSFER:
            matrix = study.transfer(collector, list(trained.values()))
            result, tables = asdict(matrix), [terminal.transfer_lines(matrix)]
        elif analysis == Analysis.HEATMAP:
            maps = {
                name: study.heat_map(collector, each, fitting.tap) for name, each in trained.items()
            }
            result = {name: asdict(each) for name, each in maps.items()}
            tables = [terminal.heat_map_lines(*pair) for pair in maps.items()]
        else:
            compared = {
                name: study.compare_trained(collector, each, asking, ask_model=True)
                for name, each in trained.items()
            }
            result = {name: asdict(each) for name, each in compared.items()}
            tables = [terminal.comparison_lines(*pair) for pair in compared.items()]
    print(json.dumps(result) if as_json else "\n\n".join(tables))
