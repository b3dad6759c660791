"""An existing probe with its model's graded replies to some rows, ready to be scored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from app.answering.policy import Policy
from app.engine.interface import Checkpoint
from app.errors import UserError
from app.scoring.conditions import gaps
from app.scoring.detector import Detector
from app.scoring.lookup import load_probe
from app.verifier.verifier import Verifier
from probes.probe import Probe
from training import splits
from training.collecting.annotating import mark, pose_examples
from training.collecting.collector import Collector, collecting
from training.collecting.gathering import gather, resample
from training.collecting.questions import pose
from training.collecting.verifying import Serving, as_asked, new_to
from training.data.sources import Source
from training.examples import Example, Scored, Served, score
from training.fitting.samples import ScoredSamples, scored
from training.grading.judge.settings import JudgeSettings
from training.pipeline.probe import otherwise_than_trained
from training.pipeline.tasks import claim_examples_of, is_for_claims_alone
from training.progress import warn
from training.row import Row
from training.settings import PromptSettings


@dataclass(frozen=True)
class EvaluationRun:
    collector: Collector
    detector: Detector
    prompt_settings: PromptSettings
    judge: JudgeSettings
    examples: list[Example]
    marked: list[Example]
    unseen: bool  # It is known that the probe was fitted on none of the rows.
    left_out: int  # Rows that it was fitted on.
    verifier: Verifier | None = None

    @property
    def rows_are(self) -> str:
        return "held-out rows" if self.unseen else "rows that it may have been fitted on"

    def checked(self) -> list[Scored]:
        return score(self.detector, self.marked, served=self._served)

    def scored(self, skill: str | None) -> list[Scored]:
        return score(self.detector, self.examples, skill, served=self._served)

    def parted(self, skill: str | None = None) -> tuple["EvaluationRun", list[Row]]:
        """Return the run of the replies that the probe judges, and the verifier's as rows."""
        if self.verifier is None:
            return self, []
        defers = Serving(self.detector, self.verifier).defers
        examples, marked, rows = [], [], {}
        for each in self.marked:
            if defers(each.question, each.reply, each.scoring_options(None)):
                row = replace(as_asked(each.question), response=each.reply.content)
                rows[each.question.digest, row.response] = replace(row, marks=each.marks)
            else:
                marked.append(each)
        for example in self.examples:
            if defers(example.question, example.reply, example.scoring_options(skill)):
                key = example.question.digest, example.reply.content
                row = rows.get(key) or replace(as_asked(example.question), marks=())
                rows[key] = replace(row, response=key[1], correct=example.correct)
            else:
                examples.append(example)
        return replace(self, examples=examples, marked=marked, verifier=None), list(rows.values())

    @property
    def _served(self) -> Served | None:
        return Serving(self.detector, self.verifier).verdict if self.verifier else None

    def tried(self, samples: int, skill: str | None, decoding: str) -> list[ScoredSamples]:
        """The rows that have gold answers, each with further replies."""
        resampled = resample(
            [example for example in self.examples if example.question.row.answers],
            samples,
            lambda asked: gather(
                self.collector, asked, self.detector.taps, self.judge, "Resampling"
            ),
        )
        return scored(self.detector, resampled, skill, decoding, self._served)


@contextmanager
def evaluation_run(
    checkpoint: Checkpoint,
    folder: Path | None,
    skill: str | None,
    sources: Sequence[Source],
    prompt_settings: PromptSettings,
    judge: JudgeSettings,
    purpose: Literal["evaluate", "tune", "certify"],
    verifier: Verifier | None = None,
) -> Iterator[EvaluationRun]:
    """Asks as the probe was trained to be asked. Leaves out rows that it was fitted on.

    Rows that it was only tuned on may tune it again. Its heads give numbers even where the server's
    would not, since that is how they come to be measured.
    """
    detector = Detector(probe := load_probe(checkpoint, folder))
    Policy(skill=skill).check(detector)
    why = otherwise_than_trained(probe, checkpoint, prompt_settings)
    if why and purpose != "evaluate":
        raise UserError(why)
    if purpose == "evaluate":
        if why:
            warn(f"A server would give none of these probabilities. {why}")
        for name, card in probe.measured.items():
            if gap := gaps(card):
                warn(f"In a server, {name} {gap}.")
    total = sum(len(source.rows) for source in sources)
    sources = _unseen(probe, sources, tuned_too=purpose != "tune")
    if verifier and purpose == "evaluate":
        sources = _new_to(verifier, sources)
    left_out = total - sum(len(source.rows) for source in sources)
    unseen = None not in probe.seen.values()
    claim_examples = (
        claim_examples_of(sources, prompt_settings, judge, vary=not verifier)
        if probe.claims
        else []
    )
    short = [source for source in sources if not is_for_claims_alone(source)]
    if not (short or claim_examples):
        raise UserError(
            "These rows mark claims, and the probe has no claim heads. "
            "`misgiving train` makes them."
        )
    with collecting(checkpoint) as collector:
        prompt_settings = prompt_settings.in_mode(
            probe.model.template_options, collector.prompts.template
        )
        prompt_settings = replace(
            prompt_settings,
            system_prompt=_system_prompt(probe, skill, prompt_settings.system_prompt),
        )
        examples = gather(collector, pose(collector, short, prompt_settings), detector.taps, judge)
        marked = mark(
            collector,
            pose_examples(collector, claim_examples, prompt_settings),
            detector.taps,
            judge,
            "Reading claims",
        )
        yield EvaluationRun(
            collector,
            detector,
            prompt_settings,
            judge,
            examples,
            marked,
            unseen,
            left_out,
            verifier,
        )


def _unseen(probe: Probe, sources: Sequence[Source], *, tuned_too: bool) -> list[Source]:
    seen = frozenset().union(*(own or () for own in probe.seen.values()))
    if tuned_too:
        seen = seen.union(*(card.tuned_on for card in probe.measured.values()))
    if unknown := [name for name, own in probe.seen.items() if own is None]:
        warn(
            f"This probe does not record which questions {', '.join(unknown)} was fitted on, so it "
            "is unknown whether these are new to it."
        )
    trained_on = {data.name for name in unknown for data in probe.measured[name].data}
    kept = []
    for source in sources:
        # A data set has a test split, which goes by the same name.
        if source.name in trained_on and not source.credit:
            warn(
                f"The probe was trained on a file named {source.name}, so its "
                f"{len(source.rows):,} rows are left out. If these are others, rename the file."
            )
            continue
        new = [row for row in source.rows if splits.digest(row) not in seen]
        if count := len(source.rows) - len(new):
            warn(
                f"The probe was fitted on {count:,} of the rows of {source.name}, "
                "which are left out."
            )
        if new:
            kept.append(replace(source, rows=new))
    if not kept:
        raise UserError("The probe was fitted on all of these rows. Name others with --data.")
    return kept


def _new_to(verifier: Verifier, sources: Sequence[Source]) -> list[Source]:
    rows = set(map(id, new_to(verifier.card, [row for each in sources for row in each.rows])))
    kept = [replace(each, rows=[row for row in each.rows if id(row) in rows]) for each in sources]
    return [source for source in kept if source.rows]


def _system_prompt(probe: Probe, skill: str | None, given: str | None) -> str | None:
    trained = {
        own.card.system_prompt for name, own in probe.skills.items() if skill in (None, name)
    }
    if given is None and len(trained) == 1:
        return trained.pop()
    if any(trained) and given not in trained:
        warn("The probe was trained under another system prompt, which may shift its scores.")
    return given
