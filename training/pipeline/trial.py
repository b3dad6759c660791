"""An existing probe with its model's graded replies to some rows, ready to be scored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from app.answering.policy import Policy
from app.engine.interface import Checkpoint
from app.scoring.detector import Detector
from app.scoring.lookup import load_detector
from training.collecting.collector import Collector, collecting
from training.collecting.gathering import gather, resample
from training.collecting.questions import pose
from training.data.sources import Source
from training.examples import Example
from training.fitting.samples import Tried, scored
from training.grading.settings import JudgeSettings
from training.progress import say
from training.settings import Asking


@dataclass(frozen=True)
class Trial:
    collector: Collector
    detector: Detector
    asking: Asking
    judge: JudgeSettings
    examples: list[Example]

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
) -> Iterator[Trial]:
    """Asks in the mode that the probe was trained in, as serving does."""
    detector = load_detector(checkpoint, folder)
    Policy(skill=skill).check(detector)
    trained_on = {d.name for s in detector.probe.skills.values() for d in s.card.data}
    for source in sources:
        if source.name in trained_on and source.credit is None:  # A data set has a test split.
            say(f"Warning: the probe was trained on {source.name}, so its figures will flatter it.")
    asking = asking.in_mode(detector.probe.model.template_options)
    with collecting(checkpoint) as collector:
        questions = pose(collector, sources, asking)
        examples = gather(collector, questions, detector.taps, judge)
        yield Trial(collector, detector, asking, judge, examples)
