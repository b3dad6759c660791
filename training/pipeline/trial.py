"""An existing probe with its model's graded replies to some rows, ready to be scored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from app.answering.policy import Policy
from app.engine.interface import Checkpoint
from app.errors import UserError
from app.scoring.detector import Detector
from app.scoring.lookup import load_detector
from probes.probe import Probe
from training import splits
from training.collecting.collector import Collector, collecting
from training.collecting.gathering import gather, resample
from training.collecting.lessons import mark, pose_lessons
from training.collecting.questions import pose
from training.data.sources import Source
from training.examples import Checked, Example, Marked, check
from training.fitting.samples import Tried, scored
from training.grading.settings import JudgeSettings
from training.pipeline.tasks import is_for_claims_alone, lessons_of
from training.progress import warn
from training.settings import Asking


@dataclass(frozen=True)
class Trial:
    collector: Collector
    detector: Detector
    asking: Asking
    judge: JudgeSettings
    examples: list[Example]
    marked: list[Marked]
    unseen: bool  # It is known that the probe was fitted on none of the rows.

    @property
    def rows_are(self) -> str:
        return "held-out rows" if self.unseen else "rows that it may have been fitted on"

    def checked(self) -> list[Checked]:
        return check(self.detector, self.marked)

    def tried(self, samples: int, skill: str | None, decoding: str) -> list[Tried]:
        """The rows that have gold answers, each with further replies."""
        resampled = resample(
            [example for example in self.examples if example.question.row.answers],
            samples,
            lambda asked: gather(
                self.collector, asked, self.detector.taps, self.judge, "Resampling"
            ),
        )
        return scored(self.detector, resampled, skill, decoding)


@contextmanager
def trial(
    checkpoint: Checkpoint,
    folder: Path | None,
    skill: str | None,
    sources: Sequence[Source],
    asking: Asking,
    judge: JudgeSettings,
    *,
    keep_seen: bool = False,
) -> Iterator[Trial]:
    """Asks as the probe was trained to be asked. Leaves out rows that it was fitted on."""
    detector = load_detector(checkpoint, folder)
    Policy(skill=skill).check(detector)
    probe = detector.probe
    sources, unseen = _unseen(probe, sources, keep_seen)
    lessons = lessons_of(sources, asking, judge) if probe.claims else []
    short = [source for source in sources if not is_for_claims_alone(source)]
    if not (short or lessons):
        raise UserError(
            "These rows mark claims, and the probe has no claim heads. "
            "`misgiving train` makes them."
        )
    with collecting(checkpoint) as collector:
        asking = asking.in_mode(probe.model.template_options, collector.prompts.template)
        asking = replace(asking, system_prompt=_system_prompt(probe, skill, asking.system_prompt))
        examples = gather(collector, pose(collector, short, asking), detector.taps, judge)
        marked = mark(
            collector,
            pose_lessons(collector, lessons, asking),
            detector.taps,
            judge,
            "Reading claims",
        )
        yield Trial(collector, detector, asking, judge, examples, marked, unseen)


def _unseen(probe: Probe, sources: Sequence[Source], keep: bool) -> tuple[list[Source], bool]:
    seen = frozenset().union(*(own or () for own in probe.seen.values()))
    unknown = [name for name, own in probe.seen.items() if own is None]
    if unknown:
        names = {data.name for name in unknown for data in probe.measured[name].data}
        # A data set has a test split, which goes by the same name.
        same = [source.name for source in sources if source.name in names and not source.credit]
        warn(
            "This probe does not record which questions it was fitted on, so it is unknown whether "
            "these are new to it."
            + "".join(
                f" It was trained on {name}, so its figures will flatter it." for name in same
            )
        )
    kept, clean = [], not unknown
    for source in sources:
        new = [row for row in source.rows if splits.digest(row) not in seen]
        if count := len(source.rows) - len(new):
            fate = "so its figures will flatter it" if keep else "which are left out"
            warn(f"The probe was fitted on {count:,} of the rows of {source.name}, {fate}.")
            clean &= not keep
        if keep or new:
            kept.append(source if keep else replace(source, rows=new))
    if not kept:
        raise UserError("The probe was fitted on all of these rows. Name others with --data.")
    return kept, clean


def _system_prompt(probe: Probe, skill: str | None, given: str | None) -> str | None:
    trained = {
        own.card.system_prompt for name, own in probe.skills.items() if skill in (None, name)
    }
    if given is None and len(trained) == 1:
        return trained.pop()
    if any(trained) and given not in trained:
        warn("The probe was trained under another system prompt, which may shift its scores.")
    return given
