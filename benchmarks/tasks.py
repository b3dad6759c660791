"""Sets a probe beside the lowest log-probability and the paper's probe on eleven tasks.

    python -m benchmarks.tasks DATA --model M --layers 14,18,22 [--skills SKILL...]

DATA holds TASK.train.jsonl and TASK.test.jsonl. A skill that the probe lacks is trained here, to
show what it would give. The paper's probe reads the span that our head found.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.detector import Detector
from app.engine.checkpoint import open_checkpoint
from app.engine.settings import DEFAULT_MODEL, EngineSettings
from app.probe_lookup import load_detector
from probes.probe import Probe
from training import metrics
from training.analysis.paper_recipe import paper_probe
from training.analysis.study import scored_sample
from training.collect import Collector, collecting
from training.data.columns import Columns
from training.data.sources import Source
from training.evaluation import score, summarise
from training.examples import gather, pose
from training.grading.settings import JudgeSettings
from training.settings import Asking, Fitting
from training.tasks import Task, load_sources
from training.train import train


@dataclass(frozen=True)
class Tasks:
    """One skill's."""

    fitted: Sequence[str]
    rows: int  # Of each of those.
    test_rows: int
    unseen: Sequence[str] = ()  # Tested on, and never fitted on.
    max_tokens: int = 64


SKILLS = {
    "facts": Tasks(["triviaqa"], 4000, 300, ["nq_open", "hotpotqa", "movies"]),
    "reading": Tasks(["nq_context", "hotpotqa_context"], 400, 150),
    "math": Tasks(["math"], 500, 150, max_tokens=256),
    "coreference": Tasks(["winobias"], 500, 200),
    "commonsense": Tasks(["winogrande"], 500, 200),
    "inference": Tasks(["nli"], 500, 200),
    "sentiment": Tasks(["imdb"], 300, 150),
}
COLUMNS = ("Task", "Rows", "Right", "Routed", "Scored", "AUC", "Lowest", "Paper", "ECE (chance)")


def rows_of(
    collector: Collector, served: Detector, name: str, folder: Path, layers: str
) -> Iterator[list[str]]:
    tasks, judge = SKILLS[name], JudgeSettings()
    asking = Asking(tasks.max_tokens)
    sources = _sources(folder, tasks.fitted, "train", tasks.rows)
    tests = _sources(folder, [*tasks.fitted, *tasks.unseen], "test", tasks.test_rows)
    fitting = Fitting(layers=layers, router=False, certify=0)
    trained = train(collector, Task(name, sources, tests), asking, fitting, judge)
    kept = name in served.skills
    alone = Detector(Probe(served.probe.model, {name: trained.skill}))
    mlps = [collector.model.layers("mlp")[number] for number in trained.layers]

    for test in tests:
        examples = gather(collector, pose(collector, [test], asking), served.taps, judge)
        routed = score(collector, served, examples)
        routes = [result.verdict.skill for result in routed]
        results = routed if kept else score(collector, alone, examples)
        figures = summarise(results)
        row = [
            test.name.removesuffix(".test.jsonl") + ("" if kept else " (left out)"),
            str(len(results)),
            f"{figures['accuracy']:.1%}",
            f"{routes.count(name if kept else None) / len(routes):.1%}",
            f"{figures['scored_share']:.1%}",
        ]
        if "auc" in figures:
            tested = scored_sample(collector, results)
            log_odds, _ = paper_probe(trained.fitted, tested, mlps)
            row += [
                "{auc:.3f} ({auc_low:.2f} to {auc_high:.2f})".format(**figures),
                f"{figures['lowest_logprob_auc']:.3f}",
                f"{metrics.auc(log_odds, tested.correct):.3f}",
                "{ece:.3f} ({ece_by_chance:.3f})".format(**figures),
            ]
        yield row + [""] * (len(COLUMNS) - len(row))


def _sources(folder: Path, tasks: Sequence[str], split: str, limit: int) -> list[Source]:
    paths = [str(folder / f"{task}.{split}.jsonl") for task in tasks]
    return load_sources(paths, Columns(), "train", limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--probe", type=Path)
    parser.add_argument("--layers", required=True)
    parser.add_argument("--skills", nargs="+", choices=SKILLS, default=list(SKILLS))
    asked = parser.parse_args()
    checkpoint = open_checkpoint(EngineSettings(asked.model))
    served = load_detector(checkpoint, asked.probe)
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    with collecting(checkpoint) as collector:
        for name in asked.skills:
            for row in rows_of(collector, served, name, asked.data, asked.layers):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
